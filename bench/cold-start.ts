import type { SQSBatchResponse } from 'aws-lambda';
import { CLAIM } from '../functions/protection/kinds.ts';
import { resourceQuotas } from '../functions/quota/quota.ts';
import { storageClients } from '../functions/storage-client/resource.ts';
import { KEEP_DELETED, TRASH_FINALIZER } from '../functions/trash/names.ts';
import { requestedProvisioner } from '../lib/kube/claims.ts';
import { hasFinalizer } from '../lib/kube/finalizers.ts';
import type { Claim } from '../lib/kube/objects.ts';
import { claims, persistentVolumes, storageClasses } from '../lib/kube/resources.ts';
import type { AdmissionResult } from '../lib/runtime/webhook.ts';
import { until } from '../lib/until.ts';
import type { Arena } from './arena.ts';
import { openArena, startBinder } from './arena.ts';
import { BASELINE, batchOf, deployBundled, reviewOf } from './bundled.ts';
import { claimDraft, newNamespace, unique } from './load.ts';
import { median } from './race.ts';
import { newAttributesClass, newStorageClass } from './workloads.ts';
export interface ColdStart {
  name: string;
  /** What the first invocation does. */
  work: string;
  importMs: number;
  totalMs: number;
}

interface FirstInvocation {
  name: string;
  work: string;
  event?: object;
  /** Shows that the work was done. */
  done(answer: unknown): Promise<unknown>;
}

const ROUNDS = 15;

/** One new claim is taken through its life, each step by a function that starts cold. */
async function* oneRound(arena: Arena, storageClassName: string, fast: string): AsyncGenerator<FirstInvocation> {
  const { kube } = arena;
  const namespace = await newNamespace(arena);
  const draft = claimDraft(namespace, 0, { storageClassName });
  const live = async (): Promise<Claim> => (await kube.get(claims, draft.metadata)) as Claim;
  const quota = await kube.create(resourceQuotas, {
    metadata: { namespace, name: 'room' },
    spec: { hard: { persistentvolumeclaims: '5' } },
  });
  const claim = await kube.create(claims, { ...draft, metadata: { ...draft.metadata, finalizers: [CLAIM.finalizer] } });
  const event = batchOf(claims, [claim]);
  await until('the binder', async () => requestedProvisioner(await live()));

  yield { name: BASELINE, work: 'None: middy and the two AWS clients', done: async () => true };
  yield {
    name: 'pv-save',
    work: 'Saves a PV',
    event,
    done: () => kube.get(persistentVolumes, { name: `pvc-${claim.metadata.uid}` }),
  };
  await until('the binder', async () => (await live()).status?.phase === 'Bound');
  await kube.update(claims, await live(), () => ({ spec: { volumeAttributesClassName: fast } }));
  yield {
    name: 'modify',
    work: 'Changes a class',
    event,
    done: async () => (await live()).status?.currentVolumeAttributesClassName,
  };
  yield {
    name: 'quota-admission',
    work: 'Recounts, and admits a claim',
    event: reviewOf(claimDraft(namespace, 1, {})),
    done: async (answer) => (answer as AdmissionResult).responses[0]?.allowed,
  };
  const noFailures = async (answer: unknown): Promise<boolean> =>
    (answer as SQSBatchResponse).batchItemFailures.length === 0;
  yield { name: 'quota', work: 'Recounts', event: batchOf(resourceQuotas, [quota]), done: noFailures };
  await kube.delete(claims, claim);
  yield { name: 'protection', work: 'Releases a claim', event, done: async () => !(await live()) };
  yield {
    name: 'storage-client',
    work: 'Finds its client gone',
    event: batchOf(storageClients, [claim]),
    done: noFailures,
  };
  const keeping = await kube.create(storageClasses, {
    metadata: { name: unique('keeping'), annotations: { [KEEP_DELETED]: '1h' } },
    provisioner: 'another.example.com',
  });
  const covered = await kube.create(claims, claimDraft(namespace, 2, { storageClassName: keeping.metadata.name }));
  yield {
    name: 'trash',
    work: 'Covers a claim',
    event: batchOf(claims, [covered]),
    done: async () => hasFinalizer((await kube.get(claims, covered.metadata)) as Claim, TRASH_FINALIZER),
  };
  yield { name: 'sweep', work: 'Lists the cluster', event: { full: true }, done: async () => true };
}

/** The time from the import of each function's bundle, in a new process, to its first answer. The baseline comes first. */
export async function measureColdStarts(): Promise<ColdStart[]> {
  await using cleanup = new AsyncDisposableStack();
  const arena = await openArena(cleanup, false, 0);
  startBinder(arena);
  const { invoke } = await deployBundled(arena);
  const [storageClassName, fast] = [await newStorageClass(arena), await newAttributesClass(arena)];
  const samples: ColdStart[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    for await (const { name, work, event, done } of oneRound(arena, storageClassName, fast)) {
      const { importMs, totalMs, answer } = await invoke(name, event);
      if (!(await done(answer))) throw new Error(`${name} did not do its work: ${JSON.stringify(answer)}`);
      samples.push({ name, work, importMs, totalMs });
    }
  }
  return [...Map.groupBy(samples, ({ name }) => name).values()].map((own) => ({
    ...(own[0] as ColdStart),
    importMs: median(own.map(({ importMs }) => importMs)),
    totalMs: median(own.map(({ totalMs }) => totalMs)),
  }));
}
