import { randomUUID } from 'node:crypto';
import { expect, it } from 'vitest';
import { controllerNamed } from '../../functions/index.ts';
import { SECOND, systemClock } from '../../lib/clock.ts';
import { readAnswers } from '../../lib/health/probe.ts';
import { decodeMessage, encodeMessage } from '../../lib/hosts/lambda/message.ts';
import { namespaces } from '../../lib/kube/resources.ts';
import { NO_STATE } from '../../lib/ledger/entry.ts';
import { DEFAULT_BACKOFF } from '../../lib/runtime/backoff.ts';
import { withLease } from '../../lib/runtime/lease.ts';
import { fromStoredKey, queueKey } from '../../lib/runtime/request.ts';
import { done, failed } from '../../lib/runtime/result.ts';
import { sweep } from '../../lib/runtime/sweep.ts';
import { processMessage } from '../../lib/runtime/worker.ts';
import { ApiServer } from '../faults/sim/api-server.ts';
import { runtimeOver } from '../support/in-process.ts';

const TASK = { type: 'task', kind: 'Chore', namespace: '', name: 'daily', id: 'chore-1' };

/** A host whose queue is a Map. Nothing is encoded, and nothing of Lambda's is used. */
function inMemoryHost() {
  const api = new ApiServer(Date.now, randomUUID);
  for (const name of ['kube-system', 'stowage-system', 'default']) api.create(namespaces, { metadata: { name } });
  const time = { now: Date.now() };
  const queue = new Map();
  const queues = {
    async send(_controller, messages) {
      for (const { delayMs: _, ...message } of messages) queue.set(queueKey(message), message);
    },
  };
  const clock = { ...systemClock, now: () => time.now };
  const { runtime } = runtimeOver(async (request) => api.handle(request, 'stowage'), { queues, clock });
  const attempt = { retryTokens: ['only'], isRetry: false, signal: new AbortController().signal, log: runtime.log };
  const run = (controller, reconcile, message) =>
    processMessage({ runtime, controller, reconcile }, { ...message, cluster: 'dev' }, attempt);
  return { runtime, time, queue, run };
}

it('backs off, and gets a lost task back from the sweep, without the Lambda host', async () => {
  const { runtime, time, queue, run } = inMemoryHost();
  const controller = { name: 'chores', state: NO_STATE, watches: [], taskKinds: [TASK.kind] };
  const results = [failed('not yet', { after: 10 * SECOND }), done];
  const reconcile = async (scope) => {
    const options = { entry: await scope.readEntry(), fingerprint: '', timeout: SECOND, backoff: DEFAULT_BACKOFF };
    return withLease(scope, options, async () => results.shift());
  };

  expect(await run(controller, reconcile, TASK)).toMatchObject({ kind: 'error', after: 10 * SECOND });
  time.now += 4 * SECOND;
  expect(await run(controller, reconcile, TASK)).toMatchObject({ kind: 'requeue', after: 6 * SECOND });

  time.now += 6 * SECOND;
  await sweep(runtime, [controller]);
  expect([...queue.values()]).toEqual([{ ...TASK, cluster: 'dev' }]);
  expect(await run(controller, reconcile, queue.get(queueKey(TASK)))).toEqual(done);
  expect(await (await runtime.cluster('dev')).entries.list(controller)).toEqual([]);
});

it('answers a probe and an admission review without the Lambda host', async () => {
  const { runtime, run } = inMemoryHost();
  const quota = controllerNamed('quota');
  await run(quota, await quota.reconcile(), { type: 'probe', sentAt: 7 });
  expect((await readAnswers(runtime.table, 'dev')).get('quota')).toMatchObject({ sentAt: 7 });

  const resource = { group: '', version: 'v1', resource: 'configmaps' };
  const object = { metadata: { name: 'settings', namespace: 'default', uid: 'u' } };
  const requests = [{ uid: 'review', operation: 'CREATE', resource, namespace: 'default', object }];
  const admit = await quota.admit();
  expect(await admit(runtime, { v: 1, cluster: 'dev', requests })).toEqual({
    responses: [{ uid: 'review', allowed: true }],
  });
});

it.each([
  [
    { type: 'probe', sentAt: 7 },
    { kind: 'StowageProbe', namespace: '', name: 'probe.stowage.dev', uid: '7' },
  ],
  [
    { type: 'renewal', driver: 'csi.test', namespace: 'kube-system', name: 'csi-test' },
    { kind: 'Lease', namespace: 'kube-system', name: 'csi-test', uid: 'csi.test' },
  ],
  [TASK, { kind: 'Chore', namespace: '', name: 'daily', uid: 'chore-1' }],
])('stores %j in format 1, and reads it back', (request, key) => {
  const body = encodeMessage({ ...request, cluster: 'dev' });
  expect(JSON.parse(body)).toEqual({ v: 1, cluster: 'dev', ...key, deleted: false });
  expect(fromStoredKey(decodeMessage(body), [TASK.kind])).toMatchObject(request);
});

it('does not take a deleted Lease, which a quota may count, for a renewal', () => {
  const deletion = { kind: 'Lease', namespace: 'shop', name: 'leader', uid: 'u', deleted: true };
  expect(fromStoredKey(deletion)).toEqual(deletion);
});
