import { MINUTE } from '../../../lib/clock.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import type { ResolvedQuota } from '../lookup.ts';
import { EMPTY, type ResourceList } from '../resource-list.ts';
import { type Breakdown, type BreakdownRef, type NamespaceUsage, readBreakdown } from '../store/breakdown.ts';
import type { Member } from '../store/counter.ts';
import type { LedgerKeys } from '../store/ledger-keys.ts';
import { type GrantRecord, ReservationStore } from '../store/reservations.ts';

/** This is well within the day after which DynamoDB's TTL may take a reservation that no list has seen. */
const MAX_BREAKDOWN_AGE = 60 * MINUTE;

/** What a recount takes over from the one before. */
interface Carried {
  /** The usage of the namespaces that need no list. */
  usage: ReadonlyMap<string, NamespaceUsage>;
  /** The last recount's breakdown, if that is still stored. */
  ref?: BreakdownRef;
}

/**
 * A namespace's last list and its reservations together cover all that was admitted there. One that has reservations is
 * listed all the same, since only a list shows them to be spent.
 */
function unchangedNamespaces(
  quota: Pick<ResolvedQuota, 'basis' | 'namespaceVersions'>,
  last: Breakdown,
  changedIn: readonly string[],
  records: readonly GrantRecord[],
): Map<string, NamespaceUsage> {
  const reserved = records.flatMap(({ reservations }) => [...reservations.values()].map(({ namespace }) => namespace));
  const toList = new Set([...changedIn, ...reserved]);
  const isUnchanged = ([name, { version }]: [string, NamespaceUsage]): boolean =>
    !toList.has(name) && quota.namespaceVersions.get(name) === version;
  return new Map(last.basis === quota.basis ? [...last.namespaces].filter(isUnchanged) : []);
}

/** Spares a recount the lists of the namespaces that have not changed. Without `changedIn`, it lists them all. */
export async function carryOver(
  { table, clock }: Cluster,
  quota: ResolvedQuota,
  { keys, began, changedIn }: { keys: LedgerKeys; began: Member; changedIn?: string[] },
): Promise<Carried> {
  const { breakdown: ref, countedAt = 0 } = began.count ?? {};
  const last = ref && (await readBreakdown(table, keys, ref));
  if (!last) return { usage: new Map() };
  // A counter without a fingerprint may have been restored from a backup.
  const trusted = began.fingerprint !== undefined && clock.now() - countedAt < MAX_BREAKDOWN_AGE;
  if (!trusted || !changedIn) return { usage: new Map(), ref };
  return { usage: unchangedNamespaces(quota, last, changedIn, await new ReservationStore(table, keys).list()), ref };
}

export function breakdownOf(
  quota: ResolvedQuota,
  observed: ReadonlyMap<string, ResourceList>,
  undercounts: ReadonlyMap<string, string[]>,
): Breakdown {
  const namespaces = [...quota.namespaceVersions].map(([name, version]): [string, NamespaceUsage] => [
    name,
    { version, observed: observed.get(name) ?? EMPTY, undercounts: undercounts.get(name) ?? [] },
  ]);
  return { basis: quota.basis, namespaces: new Map(namespaces) };
}
