import { describe, expect, it, onTestFinished } from 'vitest';
import { startForwarder } from '../../bridge/forwarder/forwarder.ts';
import { CONTROLLERS } from '../../functions/index.ts';
import { modify } from '../../functions/modify/controller.ts';
import { admit } from '../../functions/quota/admission/admit.ts';
import { MINUTE, systemClock } from '../../lib/clock.ts';
import { decodeMessage, encodeMessage } from '../../lib/hosts/lambda/message.ts';
import { queueHandler } from '../../lib/hosts/lambda/queue-handler.ts';
import { done } from '../../lib/runtime/result.ts';
import { sweep } from '../../lib/runtime/sweep.ts';
import { runtimeOver } from '../support/in-process.ts';
import { failure, list, object, scriptedApi } from '../support/scripted-api.ts';
import { eventually } from '../support/wait.ts';

const drivers = { 'csi.test': { endpoint: '127.0.0.1:1' } };
const growing = (name, storage = '2Gi') => ({
  metadata: { name, namespace: 'shop', uid: name, resourceVersion: '1' },
  spec: { volumeName: name, resources: { requests: { storage } } },
  status: { phase: 'Bound', capacity: { storage: '1Gi' } },
});
/** No API server stores this size, so it stands for whatever a watch will one day throw on. */
const UNREADABLE = growing('unreadable', 'plenty');

/** A cluster whose claims come in `pages`, and whose other kinds are empty unless `others` answers for them. */
async function setUp(pages, { others = () => undefined, ...options } = {}) {
  const api = await scriptedApi(({ method, path, query, reply }) => {
    if (query.watch) return reply.flushHeaders();
    if (method === 'POST' || path.endsWith('/kube-system')) return object('any');
    return path === '/api/v1/persistentvolumeclaims' ? pages[query.continue ?? 0] : (others(path) ?? list('1'));
  });
  const events = [];
  const connection = {
    stream: (request, signal) => api.connection.stream(request, signal),
    transport(request) {
      if (request.method === 'POST') events.push([request.body.involvedObject.name, request.body.reason]);
      return api.connection.transport(request);
    },
  };
  const world = runtimeOver(connection.transport, { settings: { drivers }, ...options });
  const enqueued = () => world.sent.filter(({ controller }) => controller === 'modify').map(({ name }) => name);
  return { ...world, connection, calls: api.calls, events, enqueued };
}

describe('an object that cannot be read', () => {
  const pages = [list('1', [UNREADABLE, growing('same page')], '1'), list('1', [growing('next page')])];

  it('gets an Event from the bridge, which becomes ready and forwards the others', async () => {
    const { runtime, settings, connection, events, enqueued } = await setUp(pages);
    const forwarder = startForwarder({ ...runtime, cluster: 'dev', settings, connection });
    onTestFinished(forwarder.stop);
    await eventually(() => expect(enqueued()).toEqual(['same page', 'next page']), 15_000);
    await forwarder.ready;
    expect(events).toEqual([['unreadable', 'Unreadable']]);
  });

  it('gets an Event from the sweep, which enqueues the others', async () => {
    const { runtime, events, enqueued } = await setUp(pages);
    await sweep(runtime, CONTROLLERS);
    expect(enqueued()).toEqual(['same page', 'next page']);
    expect(events).toEqual([['unreadable', 'Unreadable']]);
  });
});

describe('the sweep', () => {
  it('keeps its pace while one kind is forbidden, and tries that kind alone', async () => {
    let now = Date.now();
    let forbidden = true;
    const { runtime, calls } = await setUp([list('1')], {
      clock: { ...systemClock, now: () => now },
      others: (path) => (forbidden && path.endsWith('/volumesnapshots') ? failure(403) : undefined),
    });
    const lists = (plural) => calls.filter(({ path }) => path.endsWith(`/${plural}`)).length;
    for (const _minute of [0, 1]) {
      await expect(sweep(runtime, CONTROLLERS)).rejects.toThrow('scripted 403');
      now += MINUTE;
    }
    forbidden = false;
    for (const _minute of [2, 3]) {
      await sweep(runtime, CONTROLLERS);
      now += MINUTE;
    }
    expect([lists('v1/persistentvolumeclaims'), lists('volumesnapshots')]).toEqual([1, 3]);
  });

  it('goes on when its list expires between two pages', async () => {
    const expired = failure(410, { metadata: { continue: '2' } });
    const { runtime, enqueued } = await setUp([list('1', [growing('a')], '1'), expired, list('9', [growing('b')])]);
    await sweep(runtime, CONTROLLERS);
    expect(enqueued()).toEqual(['a', 'b']);
  });

  it("enqueues one controller's objects while another's queue is down", async () => {
    const pages = [list('1', [growing('a')], '1'), list('1', [growing('b')])];
    const { runtime, enqueued } = await setUp(pages, { brokenQueue: 'protection' });
    await expect(sweep(runtime, CONTROLLERS)).rejects.toThrow('protection is down');
    expect(enqueued()).toEqual(['a', 'b']);
  });
});

describe.concurrent('admission', () => {
  const reviewIn = (namespace) => ({
    uid: namespace,
    operation: 'CREATE',
    resource: { group: '', version: 'v1', resource: 'persistentvolumeclaims' },
    namespace,
    object: growing('claim'),
  });

  it.for([
    ['gets 429 with Retry-After', (reply) => reply.setHeader('retry-after', '1') && failure(429)],
    ['hangs', () => undefined],
  ])('answers every namespace when one list of SharedQuotas %s', async ([, fail], { onTestFinished }) => {
    const failed = Promise.withResolvers();
    let lists = 0;
    const { connection } = await scriptedApi(({ path, reply }) => {
      if (!path.endsWith('/sharedquotas') || lists++ > 0) return path.endsWith('quotas') ? list('1') : object('any');
      failed.resolve();
      return fail(reply);
    }, onTestFinished);
    const { runtime } = runtimeOver(connection.transport);
    const review = async (namespace) =>
      (await admit(runtime, { v: 1, cluster: 'dev', requests: [reviewIn(namespace)] })).responses;
    const answers = await Promise.all([review('first'), failed.promise.then(() => review('other'))]);
    expect(answers.flat()).toEqual(['first', 'other'].map((uid) => ({ uid, allowed: true })));
  });
});

it('gives an Event to the one object of a batch that keeps failing', async () => {
  const { runtime, events } = await setUp([]);
  const record = (name, receives) => ({
    messageId: name,
    attributes: { ApproximateReceiveCount: String(receives) },
    body: encodeMessage({ cluster: 'dev', kind: 'PersistentVolumeClaim', namespace: 'shop', name, uid: name }),
  });
  const reconcile = async ({ request: { name } }) =>
    name === 'good' ? done : Promise.reject(new TypeError('unforeseen'));
  const records = [record('failing again', 2), record('failing once', 1), record('good', 2)];
  const handler = queueHandler(modify, reconcile, runtime);
  const { batchItemFailures } = await handler({ Records: records }, { getRemainingTimeInMillis: () => MINUTE });
  expect(batchItemFailures.map(({ itemIdentifier }) => itemIdentifier)).toEqual(['failing again', 'failing once']);
  expect(events).toEqual([['failing again', 'ReconcileFailed']]);
});

it.each(['r'.repeat(300_000), '\uFFFF\uFFFE\u0001💾'.repeat(100)])(
  'makes a message that SQS takes of any name (%#)',
  (name) => {
    const body = encodeMessage({ cluster: 'dev', kind: 'Role', namespace: 'shop', name, uid: 'u', deleted: true });
    expect(body).toMatch(/^[ -~]{1,4096}$/);
    expect(decodeMessage(body)).toMatchObject({ name: name.slice(0, 253), uid: 'u', deleted: true });
  },
);
