import { SECOND } from '../../../lib/clock.ts';
import { backoffDelay } from '../../../lib/runtime/backoff.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { getQuota, type ResolvedQuota, resolve } from '../lookup.ts';
import { consumersOf, type ResourceName } from '../names.ts';
import type { Quota } from '../quota.ts';
import { EMPTY, saturate } from '../resource-list.ts';
import { writeBreakdown } from '../store/breakdown.ts';
import { assertFitsCounter } from '../store/capacity.ts';
import { type Count, type Counter, CounterWriter, type Member, readCounter } from '../store/counter.ts';
import { type LedgerKeys, ledgerKeysOf } from '../store/ledger-keys.ts';
import { noteMembership } from '../store/pools.ts';
import { type GrantRecord, ReservationStore } from '../store/reservations.ts';
import { type CalculatedUsage, calculateUsage } from './calculate-usage.ts';
import { breakdownOf, carryOver } from './carry-over.ts';
import { listUsage, type UsageListing } from './list-usage.ts';

/** A recount that is known to have committed. */
export interface Recount extends CalculatedUsage, Pick<UsageListing, 'unlisted' | 'problems' | 'usedCachedPvs'> {
  quota: ResolvedQuota;
  counter: Counter;
  epoch: string;
  /** The last recount was of other names, scopes or namespaces, or there was none. */
  quotaChanged: boolean;
  /** No namespace was carried over from the recount before. */
  listedAll: boolean;
}

interface RecountOptions {
  signal?: AbortSignal;
  /** The caller writes the result to the quota's status. Another worker's recount is enough only if it does so too. */
  updatesStatus?: boolean;
  /** Another worker's recount is never enough. */
  noReuse?: boolean;
  /** The kinds that requests are waiting for, which a slow list of any other must not hold up. */
  needed?: ResourceName[];
  /** Other namespaces than these may be carried over from the last recount. Without it, all are listed. */
  changedIn?: string[];
}

interface Start extends Pick<RecountOptions, 'needed' | 'changedIn'> {
  quota: Quota;
  keys: LedgerKeys;
  /** The quota's part of the counter, as read before the list. */
  began: Member;
  updatesStatus: boolean;
}

/** `conflict`: another worker has the counter's lease, or changed its epoch. `gone`: the quota went, or left its pool. */
type RecountResult = Recount | 'conflict' | 'gone';

const LEASE_TIME = 3 * SECOND;
const POLL = { start: 20, max: 200 };
const RECOUNT_TIMEOUT = 20 * SECOND;
/** A grant's record is usually moments behind it, and voiding it would make its admission start over. */
const RECORD_GRACE = 50;

async function readMember({ table }: Cluster, keys: LedgerKeys): Promise<Member | undefined> {
  return (await readCounter(table, keys.counter)).members.get(keys.member);
}

async function joinCounter(cluster: Cluster, { uid, pool }: Quota, keys: LedgerKeys): Promise<Member | undefined> {
  const { table, clock } = cluster;
  // Membership is noted before, in case of a crash, and after, in case `leaveAbandonedPools` has just removed the note.
  if (pool) await noteMembership(table, cluster.cluster, { uid, pool });
  await new CounterWriter(table, keys).open(clock.now(), cluster.newId());
  if (pool) await noteMembership(table, cluster.cluster, { uid, pool });
  return readMember(cluster, keys);
}

/**
 * Returns the grant records up to `seq`. A number that has no record gets a void marker, so that a grant which this
 * recount leaves out can never be used.
 */
async function readRecordsClosingGaps(
  { clock }: Cluster,
  records: ReservationStore,
  { settled, seq }: Member,
): Promise<GrantRecord[]> {
  const read = async (): Promise<{ found: GrantRecord[]; gaps: number[] }> => {
    const found = (await records.list()).filter(({ number }) => number <= seq);
    const numbers = new Set(found.map(({ number }) => number));
    const recent = Array.from({ length: seq - settled }, (_, index) => settled + 1 + index);
    return { found, gaps: recent.filter((number) => !numbers.has(number)) };
  };
  const first = await read();
  const { found, gaps } = first.gaps.length > 0 ? await clock.sleep(RECORD_GRACE).then(read) : first;
  const filled = await Promise.all(gaps.map((number) => records.void(number, clock.now())));
  return [...found, ...filled.filter((record) => record !== undefined)];
}

/**
 * Lists what the quota counts, and sets its counter to the true usage. This is the only way in which reserved room comes
 * back. The order of the steps is the protocol, which docs/design/quota.md explains.
 */
async function count(cluster: Cluster, start: Start): Promise<RecountResult> {
  const { quota: known, keys, began, updatesStatus, needed, changedIn } = start;
  const { kube, table, clock } = cluster;
  const countedAt = clock.now();

  const live = await getQuota(kube, known);
  if (!live || live.pool !== keys.pool) return 'gone';
  const quota = await resolve(cluster, live);
  const remembered = began.count?.classVersions;
  const { usage: carried, ref } = await carryOver(cluster, quota, start);
  const listing = await listUsage(cluster, quota, { remembered, carried, now: countedAt, needed });
  const { objects, classVersions, unlisted, problems, undercounts, usedCachedPvs } = listing;

  const read = await readMember(cluster, keys);
  if (read?.epoch !== began.epoch) return 'conflict';
  const records = new ReservationStore(table, keys);
  const grants = await readRecordsClosingGaps(cluster, records, read);
  // A list that failed shows no reservation to be spent.
  const resources = [...new Set(quota.resources).difference(new Set(consumersOf(unlisted)))];
  const result = calculateUsage({
    quota: { ...quota, resources },
    beforeList: { at: countedAt, seq: began.seq },
    objects,
    records: grants,
    carried,
  });

  const { name, fingerprint, servedDrivers } = quota;
  const hard = quota.pool ? quota.hard : EMPTY;
  const { observed } = result;
  const counted = new Map([...saturate(result.counted), ...[...read.used].filter(([each]) => unlisted.includes(each))]);
  assertFitsCounter(quota, counted);
  const keepsBreakdown = quota.namespaces.length > 1 && unlisted.length === 0;
  const breakdown = keepsBreakdown
    ? await writeBreakdown(cluster, keys, breakdownOf(quota, result.observedByNamespace, undercounts), ref)
    : undefined;
  const listedAll = carried.size === 0;
  const quotaChanged = began.fingerprint !== fingerprint;
  const onlyChangedIn = listedAll ? undefined : changedIn;
  const summary = { name, hard, observed, counted, unlisted, countedAt, updatesStatus, onlyChangedIn, breakdown };
  const epoch = cluster.newId();
  const counter = await new CounterWriter(table, keys).commit(began, read, {
    epoch,
    fingerprint,
    count: { ...summary, classVersions, servedDrivers },
  });
  if (!counter) return 'conflict';

  await Promise.all([
    ...result.finished.map((number) => records.remove(number)),
    ...result.spent.map(({ number, ids }) => records.removeReservations(number, ids)),
  ]);
  return { ...result, quota, counter, epoch, quotaChanged, listedAll, usedCachedPvs, unlisted, problems };
}

async function countUnderLease(cluster: Cluster, start: Start): Promise<RecountResult> {
  const { keys, began } = start;
  const { table, clock } = cluster;
  const writer = new CounterWriter(table, keys);
  const until = clock.now() + LEASE_TIME;
  if (began.leasedUntil > clock.now() || !(await writer.lease(began, until))) return 'conflict';
  const giveUp = (): Promise<void> => writer.release(until).catch(() => {});
  const result = await count(cluster, start).catch(async (error: unknown) => {
    await giveUp();
    throw error;
  });
  if (typeof result === 'string') await giveUp();
  return result;
}

/**
 * Recounts, unless another worker begins a recount after this call and commits it.
 * Returns undefined if the quota has gone or changed pools, or if `signal` aborts.
 */
export async function ensureRecount(
  cluster: Cluster,
  quota: Quota,
  { signal, updatesStatus = false, noReuse = false, needed, changedIn }: RecountOptions = {},
): Promise<Recount | 'counted-by-another' | undefined> {
  const { clock } = cluster;
  const keys = ledgerKeysOf(cluster.cluster, quota);
  const asked = clock.now();
  const listedEnough = ({ onlyChangedIn }: Count): boolean =>
    !onlyChangedIn || Boolean(changedIn?.every((namespace) => onlyChangedIn.includes(namespace)));
  const canReuseRecount = (last: Count | undefined): boolean =>
    !noReuse &&
    last !== undefined &&
    last.countedAt > asked &&
    (last.updatesStatus || !updatesStatus) &&
    listedEnough(last);
  for (let polls = 1; !signal?.aborted; polls++) {
    const member = (await readMember(cluster, keys)) ?? (await joinCounter(cluster, quota, keys));
    if (canReuseRecount(member?.count)) return 'counted-by-another';
    const attempt = member
      ? await countUnderLease(cluster, { quota, keys, began: member, updatesStatus, needed, changedIn })
      : 'conflict';
    if (attempt !== 'conflict') return attempt === 'gone' ? undefined : attempt;
    if (clock.now() - asked > RECOUNT_TIMEOUT) throw new Error(`other recounts of ${quota.name} kept coming first`);
    await clock.sleep(backoffDelay(POLL, polls, cluster.random()), signal);
  }
  return undefined;
}
