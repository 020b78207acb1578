import * as z from 'zod';
import { SYSTEM_NAMESPACE } from '../config/schema.ts';
import { digest } from '../digest.ts';
import { ignoring } from '../errors.ts';
import { ignoreAlreadyExists, isForbidden } from '../kube/errors.ts';
import type { KubeObject } from '../kube/objects.ts';
import { resource } from '../kube/resources.ts';
import type { Cluster } from '../runtime/ports.ts';
import { validate } from '../validate.ts';
import { checkFormat, type Key, LEDGER_FORMAT, replacing } from './table.ts';

type Stores = Pick<Cluster, 'cluster' | 'clusterUid' | 'table' | 'kube' | 'clock' | 'newId' | 'log'>;

export const markLeases = resource('coordination.k8s.io/v1', 'Lease', 'leases', { namespaced: true });
/** Holds the cluster's copy of the mark, in an annotation. It is not used for leader election. */
export const MARK_LEASE = { namespace: SYSTEM_NAMESPACE, name: 'stowage-ledger' };

const CHECK_ATTEMPTS = 4;
const RESTORE_NOTICED = 'a restore was noticed: quotas count again, and older entries delete no volume';

const markSchema = z.object({
  revision: z.string(),
  /** Only rises, and always before the cluster's copy does, so the ledger is never behind unless it was restored. */
  count: z.number(),
  /** A count that the cluster with this UID is known to have had. */
  seen: z.object({ clusterUid: z.string(), count: z.number() }),
  /** The last restore that was noticed. `era` is the stored name of its `restoreId`. */
  restore: z
    .object({
      era: z.string(),
      of: z.enum(['ledger', 'cluster', 'both']),
      noticedAt: z.number(),
      /** The cluster had no copy at all. Someone may only have deleted the Lease. */
      unmarked: z.boolean().optional(),
    })
    .optional(),
});

/**
 * A high-water mark that detects restores from a backup. The ledger and the cluster each keep a copy, and the one whose
 * copy has gone back was restored.
 */
export type Mark = z.infer<typeof markSchema>;

export const wasRestored = (
  store: 'ledger' | 'cluster',
  restore: Mark['restore'],
): restore is NonNullable<Mark['restore']> => restore?.of === store || restore?.of === 'both';

const markKey = (cluster: string): Key => ({ pk: `${cluster}#cluster`, sk: 'mark' });
/** A cluster's name may be too long for an annotation's. */
const annotationOf = (cluster: string): string => `stowage.dev/mark-${digest(cluster)}`;

function countOn(lease: KubeObject | undefined, cluster: string): number {
  const text = lease?.metadata.annotations?.[annotationOf(cluster)] ?? '';
  return /^\d{1,15}$/.test(text) ? Number(text) : 0;
}

export async function readMark({ table, cluster }: Pick<Stores, 'table' | 'cluster'>): Promise<Mark | undefined> {
  const item = await table.get(markKey(cluster));
  return item && validate(markSchema, checkFormat(item), 'ledger item mark');
}

/** Returns undefined if RBAC forbids the read, as it does until the chart is upgraded. That must not stop admission. */
function readClustersCount({ kube, cluster }: Stores): Promise<number | undefined> {
  return kube.get(markLeases, MARK_LEASE).then((lease) => countOn(lease, cluster), ignoring(isForbidden));
}

function replaceMark({ table, cluster }: Stores, previous: Mark | undefined, next: Mark): Promise<boolean> {
  return table.put({ ...markKey(cluster), v: LEDGER_FORMAT, ...next }, replacing(previous?.revision, next.revision));
}

/** Says whose copy has gone back, if either has. After `stowage rebind` the new cluster's lower count is no restore. */
function whichIsBehind(
  mark: Mark | undefined,
  inCluster: { clusterUid: string; count: number },
): 'ledger' | 'cluster' | undefined {
  if ((mark?.count ?? 0) < inCluster.count) return 'ledger';
  return mark?.seen.clusterUid === inCluster.clusterUid && inCluster.count < mark.seen.count ? 'cluster' : undefined;
}

/**
 * Compares the two copies, and records a restore if one is behind. The cluster's is read after the ledger's, and the
 * write is conditional on the ledger's being unchanged, so an advance between the two reads is never taken for a
 * restore.
 */
async function compare(stores: Stores): Promise<{ mark: Mark | undefined; count: number | undefined }> {
  const { clusterUid, clock, newId, log } = stores;
  for (let attempt = 0; attempt < CHECK_ATTEMPTS; attempt++) {
    const mark = await readMark(stores);
    const count = await readClustersCount(stores);
    const behind = count !== undefined && whichIsBehind(mark, { clusterUid, count });
    if (!behind) return { mark, count };
    // In a burst of advances that write could fail every time, so first see whether the ledger has caught up.
    const later = behind === 'ledger' ? await readMark(stores) : undefined;
    if (later && later.count >= count) return { mark: later, count };
    const next: Mark = {
      revision: newId(),
      count: Math.max(mark?.count ?? 0, count),
      seen: { clusterUid, count },
      restore: { era: newId(), of: behind, noticedAt: clock.now(), unmarked: count === 0 || undefined },
    };
    if (!(await replaceMark(stores, mark, next))) continue;
    log.warn({ restored: behind }, RESTORE_NOTICED);
    return { mark: next, count };
  }
  throw new Error("the ledger's mark kept changing while it was compared with the cluster's");
}

/** Returns the last restore, which may be one that nobody had noticed before this call. */
export async function checkRestore(stores: Stores): Promise<Mark['restore']> {
  return (await compare(stores)).mark?.restore;
}

export const checkRestoreId = async (stores: Stores): Promise<string | undefined> => (await checkRestore(stores))?.era;

/** Returns when the cluster's copy was last seen to have gone back, which only a restore of etcd does. Zero if never. */
export async function readClusterRestoredAt(stores: Stores): Promise<number> {
  const restore = await checkRestore(stores);
  return wasRestored('cluster', restore) && !restore.unmarked ? restore.noticedAt : 0;
}

async function raiseInCluster({ kube, cluster }: Stores, count: number): Promise<KubeObject | undefined> {
  const annotations = { [annotationOf(cluster)]: String(count) };
  const lease = await kube.get(markLeases, MARK_LEASE);
  if (lease) {
    return kube.update(markLeases, lease, (live) =>
      countOn(live, cluster) < count ? { metadata: { annotations } } : undefined,
    );
  }
  return kube.create(markLeases, { metadata: { ...MARK_LEASE, annotations } }).catch(ignoreAlreadyExists);
}

/** Returns the mark once its count is above any that the ledger had before this call. */
async function raiseInLedger(stores: Stores): Promise<Mark> {
  const { clusterUid, newId } = stores;
  const { mark, count = 0 } = await compare(stores);
  const next: Mark = { ...mark, revision: newId(), count: (mark?.count ?? 0) + 1, seen: { clusterUid, count } };
  // If another worker wrote first, its advance serves this caller too.
  return (await replaceMark(stores, mark, next)) ? next : ((await readMark(stores)) ?? next);
}

/** The Lease as this process last wrote it, and when. */
type LastWrite = { lease: KubeObject; at: number };

/**
 * Detects a restore of both the ledger and etcd, after which the two copies agree. The sweep's process is seldom idle
 * long enough to be reclaimed, so it is likely to remember a higher count on the same Lease.
 */
async function compareWithLastWrite(stores: Stores, { lease: earlier, at }: LastWrite): Promise<void> {
  const { kube, cluster, clusterUid, clock, newId, log } = stores;
  const lease = await kube.get(markLeases, earlier.metadata);
  const [had, count] = [countOn(earlier, cluster), countOn(lease, cluster)];
  if (!lease || count >= had) return;
  const { mark } = await compare(stores);
  if (wasRestored('cluster', mark?.restore) && mark.restore.noticedAt >= at) return;
  const of = (mark?.count ?? 0) < had ? 'both' : 'cluster';
  const next: Mark = {
    revision: newId(),
    count: Math.max(mark?.count ?? 0, had),
    seen: { clusterUid, count },
    restore: { era: newId(), of, noticedAt: clock.now() },
  };
  if (!(await replaceMark(stores, mark, next))) throw new Error("the ledger's mark changed while a restore was noted");
  log.warn({ restored: of }, RESTORE_NOTICED);
}

/** Once this has returned, a restore of the ledger to any earlier moment is noticed. */
export async function advanceMark(stores: Stores & Pick<Cluster, 'memo'>): Promise<void> {
  const memory = stores.memo.get(MARK_LEASE, (): { last?: LastWrite } => ({}));
  if (memory.last) await compareWithLastWrite(stores, memory.last);
  const lease = await raiseInCluster(stores, (await raiseInLedger(stores)).count);
  memory.last = lease && { lease, at: stores.clock.now() };
}

/**
 * Advances the mark at a step after which an older ledger would be dangerous: a volume is left without a PV, or is
 * deleted without having had one. Returns the current `restoreId`. If RBAC forbids writing the Lease, the work goes on,
 * and the sweep reports the error.
 */
export async function advanceMarkNow(stores: Stores): Promise<string | undefined> {
  const { count, restore } = await raiseInLedger(stores);
  await raiseInCluster(stores, count).catch(ignoring(isForbidden));
  return restore?.era;
}
