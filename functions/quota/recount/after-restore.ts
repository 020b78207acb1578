import { SECOND } from '../../../lib/clock.ts';
import { errorFields, errorMessage } from '../../../lib/errors.ts';
import { ClusterMismatchError } from '../../../lib/ledger/binding.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { within } from '../../../lib/timeouts.ts';
import { listSharedQuotas } from '../lookup.ts';
import type { Quota } from '../quota.ts';
import { type Counter, CounterWriter, readCounter } from '../store/counter.ts';
import { type LedgerKeys, ledgerKeysOf, parseMember } from '../store/ledger-keys.ts';
import { ensureRecount } from './recount.ts';

/** How long a pool waits to hear from a cluster that has no share in it, and may have joined since the backup. */
const NEW_MEMBER_TIMEOUT = 3 * SECOND;

const lastGrants = ({ memo }: Cluster): Map<string, number> => memo.get(lastGrants, () => new Map());
const idOf = ({ counter, member }: LedgerKeys): string => `${counter.pk} ${member}`;

/** A grant's number only rises, so a counter that shows a lower one later has gone back. */
export function rememberGrant(cluster: Cluster, keys: LedgerKeys, number: number): void {
  lastGrants(cluster).set(idOf(keys), number);
}

/**
 * Makes each of these quotas recount before its next grant, since a restore may have set its counter back.
 * A pool's other members grant on this cluster's share without recounting it, so that is recounted here.
 */
export async function invalidateCounters(cluster: Cluster, quotas: readonly Quota[]): Promise<void> {
  for (const quota of quotas)
    await new CounterWriter(cluster.table, ledgerKeysOf(cluster.cluster, quota)).invalidate(cluster.newId());
  const recounts = quotas.filter(({ pool }) => pool).map((quota) => ensureRecount(cluster, quota, { noReuse: true }));
  const failure = (await Promise.allSettled(recounts)).find((result) => result.status === 'rejected');
  if (failure) throw failure.reason;
}

/** A cluster that Stowage has stopped serving admits nothing, so it keeps the share that it has. */
async function recountShare(reach: () => Promise<Cluster>, pool: string): Promise<void> {
  const cluster = await reach().catch((error: unknown) => {
    if (!(error instanceof ClusterMismatchError)) throw error;
  });
  if (!cluster) return;
  const members = (await listSharedQuotas(cluster.kube)).filter((quota) => quota.pool === pool);
  await Promise.all(members.map((quota) => ensureRecount(cluster, quota)));
}

/** A member grants on the other members' shares, and their clusters may not notice the restore for another minute. */
async function recountPool(cluster: Cluster, pool: string, counter: Counter): Promise<void> {
  const { clock, log } = cluster;
  const sharing = new Set([cluster.cluster, ...counter.members.keys().map((member) => parseMember(member).cluster)]);
  const clusters = new Map([...(cluster.fleet?.('quota') ?? []), [cluster.cluster, async () => cluster]]);
  const recounts = [...clusters].map(([name, reach]) => {
    const recount = recountShare(reach, pool);
    if (!sharing.has(name)) {
      return within(clock, NEW_MEMBER_TIMEOUT, 'it did not answer in time', recount).catch((error: unknown) =>
        log.warn({ pool, other: name, ...errorFields(error) }, 'could not ask a cluster whether it has joined a pool'),
      );
    }
    return recount.catch((cause: unknown) => {
      throw new Error(
        `after a restore, the share of cluster "${name}" in pool "${pool}" must be counted again: ` +
          `${errorMessage(cause)}. If that cluster is gone, run stowage retire ${name} --pool ${pool}`,
        { cause },
      );
    });
  });
  await Promise.all(recounts);
}

/**
 * Reads a quota's counter, usually in one call. A restore changes the quota's fingerprint, which forces a recount, but
 * that misses two cases that are handled here: a pool's other shares, and a restore that the runtime has not noticed yet.
 */
export async function readTrustedCounter(cluster: Cluster, quota: Quota): Promise<Counter> {
  const { table, cluster: name, restoreId } = cluster;
  const keys = ledgerKeysOf(name, quota);
  const lastGrant = lastGrants(cluster).get(idOf(keys)) ?? 0;
  const counter = await readCounter(table, keys.counter);
  const wentBack = (counter.members.get(keys.member)?.seq ?? Infinity) < lastGrant;
  const poolIsOlder = quota.pool !== undefined && restoreId !== undefined && counter.restoreIds.get(name) !== restoreId;
  if (!wentBack && !poolIsOlder) return counter;

  if (quota.pool) await recountPool(cluster, quota.pool, counter);
  else await invalidateCounters(cluster, [quota]);
  if (poolIsOlder) await new CounterWriter(table, keys).noteRestore(name, restoreId);
  lastGrants(cluster).delete(idOf(keys));
  return readCounter(table, keys.counter);
}
