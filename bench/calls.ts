import { statSync } from 'node:fs';
import type { MergePatch } from '../lib/kube/client.ts';
import type { Claim } from '../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../lib/kube/resources.ts';
import { until } from '../lib/until.ts';
import { type Arena, openArena } from './arena.ts';
import { startStores, startStowage, stowageLog } from './contenders.ts';
import { type Calls, Counter, combine, NO_CALLS } from './counter.ts';
import { claimDraft, newNamespace } from './load.ts';
import { admit, namespaceWithQuota, newAttributesClass, newStorageClass, provision } from './workloads.ts';

export type Operation = 'create' | 'modify' | 'expand' | 'delete';

export interface CountedCalls {
  /** One operation alone, so that nothing shares a batch, with all that follows from it. */
  lone: Record<Operation, Calls>;
  labelEdit: Calls;
  /** Per volume, of 300 at once. */
  burstCreate: Calls;
  /** Ledger writes between a lone request and its answer. */
  writesBeforeAnswer: number;
  loneAdmission: Calls;
  /** Per request, of 1,000. */
  burstAdmission: Calls;
  /** A sweep, its probes and what else it enqueues when there is no work. */
  idleMinute: Calls;
  logBytesPerOperation: number;
}

async function countLifeCycle(arena: Arena, counter: Counter): Promise<Pick<CountedCalls, 'lone' | 'labelEdit'>> {
  const { kube } = arena;
  const draft = claimDraft(await newNamespace(arena), 0, { storageClassName: await newStorageClass(arena) });
  const fast = await newAttributesClass(arena);
  const live = async (): Promise<Claim> => (await kube.get(claims, draft.metadata)) as Claim;
  const edit = async (patch: MergePatch): Promise<unknown> => kube.update(claims, await live(), () => patch);
  const count = (action: () => Promise<unknown>, finished: () => Promise<boolean>): Promise<Calls> =>
    counter.during(() => action().then(() => until('the operation to finish', finished)));
  const shows = (test: (status: Claim['status']) => boolean) => async () => test((await live()).status);

  const create = await count(
    () => kube.create(claims, draft),
    shows((status) => status?.phase === 'Bound'),
  );
  const labelEdit = await counter.during(() => edit({ metadata: { labels: { edited: 'yes' } } }));
  const modify = await count(
    () => edit({ spec: { volumeAttributesClassName: fast } }),
    shows((status) => status?.currentVolumeAttributesClassName === fast),
  );
  const expand = await count(
    () => edit({ spec: { resources: { requests: { storage: '2Gi' } } } }),
    shows((status) => status?.capacity?.storage === '2Gi'),
  );
  const deletion = await count(
    async () => kube.delete(claims, await live()),
    async () => (await kube.list(persistentVolumes)).length === 0,
  );
  return { lone: { create, modify, expand, delete: deletion }, labelEdit };
}

/** Counts the calls to SQS and DynamoDB, with `builtins: off`, where Stowage does the most. */
export async function countCalls(): Promise<CountedCalls> {
  await using cleanup = new AsyncDisposableStack();
  const arena = await openArena(cleanup, false);
  const counter = new Counter();
  const { sqs, dynamodb } = await startStores(arena);
  await startStowage(arena, {
    sqs: await counter.before(sqs, cleanup),
    dynamodb: await counter.before(dynamodb, cleanup),
  });
  const idleMinute = await counter.nextSweep();

  const logged = (): number => statSync(stowageLog(arena)).size;
  const loggedBefore = logged();
  const lifeCycle = await countLifeCycle(arena, counter);
  const logBytesPerOperation = (logged() - loggedBefore) / Object.keys(lifeCycle.lone).length;
  const burst = await provision.arrange(arena, provision.size);
  await counter.nextSweep();
  const burstCreate = await counter.during(burst);

  const namespace = await namespaceWithQuota(arena, { persistentvolumeclaims: '10' });
  await counter.nextSweep();
  let writesBeforeAnswer = 0;
  const loneAdmission = await counter.during(async () => {
    const before = counter.work.ledgerWrites;
    await arena.kube.create(claims, claimDraft(namespace, 0, { storageClassName: '' }));
    writesBeforeAnswer = counter.work.ledgerWrites - before;
  });
  const burstAdmission = await counter.during(await admit.arrange(arena, admit.size));

  return {
    ...lifeCycle,
    idleMinute,
    logBytesPerOperation,
    writesBeforeAnswer,
    loneAdmission,
    burstCreate: combine(NO_CALLS, burstCreate, 1 / provision.size),
    burstAdmission: combine(NO_CALLS, burstAdmission, 1 / admit.size),
  };
}
