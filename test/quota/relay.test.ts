import { once } from 'node:events';
import { createServer } from 'node:http';
import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { pino } from 'pino';
import { beforeAll, describe, expect, it, vi } from 'vitest';
import { BridgeMetrics } from '../../bridge/metrics.ts';
import { startRelay } from '../../bridge/webhook/relay.ts';
import { selfSignedCertificate } from '../../dev/certificate.ts';
import { admit } from '../../functions/quota/admission/admit.ts';
import { webhook } from '../../functions/quota/webhook.ts';
import { awsClientOptions } from '../../lib/aws/clients.ts';
import { systemClock } from '../../lib/clock.ts';
import { dynamoTable } from '../../lib/hosts/lambda/table.ts';
import { createRuntime } from '../../lib/runtime/ports.ts';
import { unavailable } from '../../lib/runtime/webhook.ts';
import { configOf } from '../support/in-process.ts';
import { eventually } from '../support/wait.ts';

const log = pino({ level: 'silent' });
let certificate = null;

beforeAll(async () => {
  certificate = await selfSignedCertificate('127.0.0.1');
});

const review = (uid, namespace = 'a', fields = {}) => ({
  request: {
    uid,
    namespace,
    operation: 'CREATE',
    kind: { kind: 'Secret' },
    resource: { group: '', resource: 'secrets' },
    object: { metadata: { name: 'key', uid }, data: { password: 'hunter2' } },
    ...fields,
  },
});

async function relayTo(invoke, { onTestFinished }, onAnswer = undefined) {
  const relay = await startRelay({
    cluster: 'dev',
    host: '127.0.0.1',
    port: 0,
    certificate,
    log,
    invoke: (_, event) => invoke(event),
    onAnswer,
  });
  onTestFinished(() => relay.stop());
  return async (body, path = 'quota') => {
    const outgoing = request(`https://127.0.0.1:${relay.port}/${path}`, { method: 'POST', ca: certificate.cert });
    const [answer] = await once(outgoing.end(typeof body === 'string' ? body : JSON.stringify(body)), 'response');
    const content = await text(answer);
    outgoing.destroy();
    return answer.statusCode === 200 ? JSON.parse(content).response : `${answer.statusCode} ${content}`;
  };
}

/** The real function, with a ledger that answers as `serve` does. */
async function functionWithLedger(serve, { onTestFinished }) {
  const server = createServer(serve);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const client = new DynamoDBClient({
    ...awsClientOptions('test'),
    endpoint: `http://127.0.0.1:${server.address().port}`,
  });
  const runtime = createRuntime({
    config: configOf(),
    clock: systemClock,
    log,
    metrics() {},
    table: dynamoTable(client, 'ledger'),
    connect: async () => async () => ({ status: 200, body: '{"metadata":{"uid":"1"}}' }),
  });
  return (event) => admit(runtime, event);
}

const refusal = (code, message) => ({ allowed: false, status: { code, message: expect.stringMatching(message) } });

describe.concurrent('the quota relay', () => {
  it("keeps one invocation in flight per namespace, and sends no Secret's data", async (test) => {
    const events = [];
    const held = Promise.withResolvers();
    const post = await relayTo(async (event) => {
      events.push(event);
      if (event.requests[0].uid === 'first') await held.promise;
      return { responses: event.requests.map(({ uid }) => ({ uid, allowed: true })) };
    }, test);
    const first = post(review('first'));
    await eventually(() => expect(events).toHaveLength(1));
    const behind = ['x', 'y', 'z'].map((uid) => post(review(uid)));
    expect(await post(review('elsewhere', 'b'))).toEqual({ uid: 'elsewhere', allowed: true });
    expect(events).toHaveLength(2);
    held.resolve();
    expect((await Promise.all([first, ...behind])).map(({ uid }) => uid)).toEqual(['first', 'x', 'y', 'z']);
    expect(JSON.stringify(events)).not.toContain('hunter2');
  });

  it.for([
    ['fails', () => Promise.reject(new Error('Rate exceeded')), /quota-admission failed: Rate exceeded/],
    ['leaves a request out', async () => ({ responses: [] }), /its answer is incomplete/],
    ['never answers', () => new Promise(() => {}), /no answer in time/],
  ])('refuses with the reason when the function %s', async ([, invoke, why], test) => {
    expect(await (await relayTo(invoke, test))(review('1'))).toMatchObject(refusal(503, why));
  });

  it.for([
    ['drops connections', ({ socket }) => socket.destroy(), /quota could not be checked: the ledger failed/],
    ['never answers', () => {}, /quota could not be checked: no answer from the ledger/],
  ])('refuses with the reason when the ledger %s', async ([, serve, why], test) => {
    const post = await relayTo(await functionWithLedger(serve, test), test);
    expect(await post(review('1'))).toMatchObject(refusal(503, why));
  });

  it('refuses a malformed or oversized review without asking the ledger', async (test) => {
    const post = await relayTo(await functionWithLedger(() => {}, test), test);
    expect(await post('{')).toMatch(/^400 .*not JSON/);
    expect(await post({ request: { uid: '1' } })).toMatch(/^400 .*request.operation/);
    expect(await post(review('1', 'a', { padding: 'x'.repeat(42e6) }))).toMatch(/^400 .*larger than 40 MiB/);
    expect(await post(review('1', 'a', { object: null }))).toMatchObject(refusal(400, /it has no object/));
    expect(await post(review('1', 'a', { operation: 'UPDATE' }))).toMatchObject(refusal(400, /no old object/));
  });
});

describe('reviews that wait together', () => {
  /** Returns a function that posts a review, and resolves with its coming `answer` once the relay has read it. */
  async function arrivalsAt(invoke, test) {
    const post = await relayTo(invoke, test);
    const read = vi.spyOn(webhook, 'trim');
    test.onTestFinished(() => read.mockRestore());
    return async (body) => {
      read.mockClear();
      const answer = post(body);
      await eventually(() => expect(read).toHaveBeenCalled());
      return { answer };
    };
  }

  it('get their answers from one invocation, if they are the calls of several hooks about one create', async (test) => {
    const held = Promise.withResolvers();
    const uids = [];
    const arrive = await arrivalsAt(async ({ requests }) => {
      uids.push(...requests.map(({ uid }) => uid));
      await held.promise;
      return { responses: requests.map(({ uid }) => ({ uid, allowed: true })) };
    }, test);
    const first = await arrive(review('object', 'a', { uid: '1' }));
    const second = await arrive(review('object', 'a', { uid: '2' }));
    held.resolve();
    expect(await first.answer).toEqual({ uid: '1', allowed: true });
    expect(await second.answer).toEqual({ uid: '2', allowed: true });
    expect(uids).toEqual(['1']);
  });

  it('do not fail with the one among them that has 0.4 s left', async (test) => {
    vi.useFakeTimers({ toFake: ['Date'] });
    test.onTestFinished(() => vi.useRealTimers());
    const pass = (ms) => vi.setSystemTime(Date.now() + ms);
    const held = Promise.withResolvers();
    let wholeTime = 0;
    // It needs a second, and like the real function it gives up when the batch's time is over.
    const arrive = await arrivalsAt(async ({ requests, timeLeft }) => {
      wholeTime ||= timeLeft;
      await (requests[0].uid === 'first' ? held.promise : pass(Math.min(timeLeft, 1000)));
      const answer = ({ uid }) => (timeLeft < 1000 ? unavailable(uid, 'out of time') : { uid, allowed: true });
      return { responses: requests.map(answer) };
    }, test);
    await arrive(review('first'));
    const late = await arrive(review('late'));
    pass(wholeTime - 400);
    const fresh = await arrive(review('fresh'));
    held.resolve();
    expect(await late.answer).toMatchObject(refusal(503, /out of time/));
    expect(await fresh.answer).toEqual({ uid: 'fresh', allowed: true });
  });
});

it('answers a review that is under way when it stops, and lets the API server reuse no connection', async () => {
  const [asked, answering] = [Promise.withResolvers(), Promise.withResolvers()];
  const invoke = async (_, { requests }) => {
    asked.resolve();
    await answering.promise;
    return { responses: requests.map(({ uid }) => ({ uid, allowed: true })) };
  };
  const relay = await startRelay({ cluster: 'dev', host: '127.0.0.1', port: 0, certificate, log, invoke });
  const options = { method: 'POST', ca: certificate.cert, agent: new Agent({ keepAlive: true }) };
  const post = async () => {
    const outgoing = request(`https://127.0.0.1:${relay.port}/quota`, options);
    const [answer] = await once(outgoing.end(JSON.stringify(review('a'))), 'response');
    return JSON.parse(await text(answer)).response;
  };
  const underWay = post();
  await asked.promise;
  const stopped = relay.stop();
  answering.resolve();
  expect(await underWay).toMatchObject({ allowed: true });
  await expect(post()).rejects.toThrow('ECONNREFUSED');
  await stopped;
});

it('goes on answering while it drains, and tells the API server to close each connection', async (test) => {
  const invoke = async (_, { requests }) => ({ responses: requests.map(({ uid }) => ({ uid, allowed: true })) });
  const relay = await startRelay({ cluster: 'dev', host: '127.0.0.1', port: 0, certificate, log, invoke });
  test.onTestFinished(() => relay.stop());
  const options = { method: 'POST', ca: certificate.cert, agent: new Agent({ keepAlive: true }) };
  const post = async () => {
    const outgoing = request(`https://127.0.0.1:${relay.port}/quota`, options);
    const [answer] = await once(outgoing.end(JSON.stringify(review('a'))), 'response');
    const { allowed } = JSON.parse(await text(answer)).response;
    return { allowed, reused: outgoing.reusedSocket, connection: answer.headers.connection };
  };
  expect(await post()).toEqual({ allowed: true, reused: false, connection: 'keep-alive' });
  relay.drain();
  expect(await post()).toEqual({ allowed: true, reused: true, connection: 'close' });
  expect(await post()).toEqual({ allowed: true, reused: false, connection: 'close' });
});

it('adds a protection finalizer while Lambda is down, and still asks Lambda about quotas', async (test) => {
  const post = await relayTo(() => Promise.reject(new Error('Lambda is down')), test);
  const pv = review('u', undefined, { kind: { kind: 'PersistentVolume' }, object: { metadata: {} } });
  const { patch } = await post(pv, 'protection');
  expect(JSON.parse(atob(patch))).toMatchObject([{ value: ['kubernetes.io/pv-protection'] }]);
  expect(await post(review('1'))).toMatchObject(refusal(503, /Lambda is down/));
});

it("counts its own answers and a function's", async (test) => {
  const metrics = new BridgeMetrics();
  const post = await relayTo(async () => ({ responses: [unavailable('1', 'no ledger')] }), test, metrics.answered);
  await post(review('1'));
  await post(review('u', undefined, { kind: { kind: 'PersistentVolume' } }), 'protection');
  const counts = await metrics.registry.metrics();
  expect(counts).toContain('reviews_total{function="quota-admission",result="error"} 1\n');
  expect(counts).toContain('reviews_total{function="protection-admission",result="allowed"} 1\n');
});
