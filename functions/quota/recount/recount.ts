import { SECOND } from '../../../lib/clock.ts';
import { backoffDelay } from '../../../lib/runtime/backoff.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { getQuota, type ResolvedQuota, resolve } from '../lookup.ts';
import { consumersOf, type ResourceName } from '../names.ts';
import type { Quota } from '../quota.ts';
import { EMPTY, saturate } from '../resource-list.ts';
import { writeBreakdown } from '../store/breakdown.ts';
import { assertFitsCounter } from '../store/capacity.ts';
import { type Count, type Counter, CounterWriter, type PoolMember, readCounter } from '../store/counter.ts';
import { type LedgerKeys, ledgerKeysOf } from '../store/ledger-keys.ts';
import { noteMembership } from '../store/pools.ts';
import { type GrantRecord, ReservationStore } from '../store/reservations.ts';
import { type CalculatedUsage, calculateUsage } from './calculate-usage.ts';
import { breakdownOf, carryOver } from './carry-over.ts';
import { listUsage } from './list-usage.ts';

/** A recount that is known to have committed. */
export interface Recount extends CalculatedUsage {
  quota: ResolvedQuota;
  counter: Counter;
  epoch: string;
  /** The last recount was of other names, scopes or namespaces, or there was none. */
  changed: boolean;
  /** No namespace was carried over from the recount before. */
  listedAll: boolean;
  provisional: boolean;
  unlisted: string[];
  problems: string[];
}

export interface RecountOptions {
  signal?: AbortSignal;
  /** The caller writes the result to the quota's status. Another worker's recount is enough only if it does so too. */
  shown?: boolean;
  /** Only the caller's own recount will do. */
  own?: boolean;
  /** The kinds that requests are waiting for, which a slow list of any other must not hold up. */
  needed?: ResourceName[];
  /** Other namespaces than these may be carried over from the last recount. Without it, all are listed. */
  changedIn?: string[];
}

interface Start {
  quota: Quota;
  keys: LedgerKeys;
  /** The quota's part of the counter, as read before the list. */
  began: PoolMember;
  shown: boolean;
  needed?: ResourceName[];
  changedIn?: string[];
}

/** `overtaken`: another worker has the counter's lease, or changed its epoch. `gone`: the quota went, or left its pool. */
type RecountResult = Recount | 'overtaken' | 'gone';

const LEASE = 3 * SECOND;
const POLL = { start: 20, max: 200 };
const PATIENCE = 20 * SECOND;
/** A grant's record is usually moments behind it, and voiding it would make its admission start over. */
const RECORD_GRACE = 50;

/** An admission has 6 s, and must have time left to answer for the kinds that could be listed. */
function listTime(resource: ResourceName, needed: ResourceName[] | undefined): number {
  if (!needed) return 10 * SECOND;
  return needed.includes(resource) ? 4 * SECOND : 2 * SECOND;
}

async function readMember({ table }: Cluster, keys: LedgerKeys): Promise<PoolMember | undefined> {
  return (await readCounter(table, keys.counter)).members.get(keys.member);
}

async function joinCounter(context: Cluster, { uid, pool }: Quota, keys: LedgerKeys): Promise<PoolMember | undefined> {
  const { table, cluster, clock } = context;
  // Noted before, in case of a crash, and after, in case the share's last holder was leaving meanwhile.
  if (pool) await noteMembership(table, cluster, { uid, pool });
  await new CounterWriter(table, keys).open(clock.now(), context.newId());
  if (pool) await noteMembership(table, cluster, { uid, pool });
  return readMember(context, keys);
}

/**
 * Returns the grant records up to `seq`. A number that has no record gets a void marker, so that a grant which this
 * recount leaves out can never be used.
 */
async function readRecordsClosingGaps(
  { clock }: Cluster,
  records: ReservationStore,
  { closedUpTo, seq }: PoolMember,
): Promise<GrantRecord[]> {
  const read = async (): Promise<{ found: GrantRecord[]; gaps: number[] }> => {
    const found = (await records.list()).filter(({ number }) => number <= seq);
    const numbers = new Set(found.map(({ number }) => number));
    const recent = Array.from({ length: seq - closedUpTo }, (_, index) => closedUpTo + 1 + index);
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
async function count(context: Cluster, start: Start): Promise<RecountResult> {
  const { quota: known, keys, began, shown, needed, changedIn } = start;
  const { kube, table, clock } = context;
  const countedAt = clock.now();

  const live = await getQuota(kube, known);
  if (!live || live.pool !== keys.pool) return 'gone';
  const quota = await resolve(context, live);
  const remembered = began.count?.classVersions;
  const patience = (resource: ResourceName): number => listTime(resource, needed);
  const { usage: carried, ref } = await carryOver(context, quota, start);
  const listing = await listUsage(context, quota, { remembered, carried, now: countedAt, patience });
  const { objects, classVersions, unlisted, problems, doubts, provisional } = listing;

  const read = await readMember(context, keys);
  if (read?.epoch !== began.epoch) return 'overtaken';
  const records = new ReservationStore(table, keys);
  const grants = await readRecordsClosingGaps(context, records, read);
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
  const worthKeeping = quota.namespaces.length > 1 && unlisted.length === 0;
  const breakdown = worthKeeping
    ? await writeBreakdown(context, keys, breakdownOf(quota, result.observedByNamespace, doubts), ref)
    : undefined;
  const listedAll = carried.size === 0;
  const onlyChangedIn = listedAll ? undefined : changedIn;
  const epoch = context.newId();
  const counter = await new CounterWriter(table, keys).commit(began, read, {
    epoch,
    fingerprint,
    count: {
      name,
      hard,
      observed,
      counted,
      unlisted,
      countedAt,
      shown,
      onlyChangedIn,
      breakdown,
      classVersions,
      servedDrivers,
    },
  });
  if (!counter) return 'overtaken';

  await Promise.all([
    ...result.finished.map((number) => records.remove(number)),
    ...result.spent.map(({ number, ids }) => records.removeReservations(number, ids)),
  ]);
  return {
    ...result,
    quota,
    counter,
    epoch,
    changed: began.fingerprint !== fingerprint,
    listedAll,
    provisional,
    unlisted,
    problems,
  };
}

async function countUnderLease(context: Cluster, start: Start): Promise<RecountResult> {
  const { keys, began } = start;
  const { table, clock } = context;
  const writer = new CounterWriter(table, keys);
  const until = clock.now() + LEASE;
  if (began.leasedUntil > clock.now() || !(await writer.lease(began, until))) return 'overtaken';
  const giveUp = (): Promise<void> => writer.release(until).catch(() => {});
  const result = await count(context, start).catch(async (error: unknown) => {
    await giveUp();
    throw error;
  });
  if (typeof result === 'string') await giveUp();
  return result;
}

/**
 * Sees to it that a recount begins after this call and commits. One worker recounts while the others poll.
 * Returns undefined if the quota has gone or changed pools, or if `signal` aborts.
 */
export async function awaitRecount(
  context: Cluster,
  quota: Quota,
  { signal, shown = false, own = false, needed, changedIn }: RecountOptions = {},
): Promise<Recount | 'counted-by-another' | undefined> {
  const { cluster, clock } = context;
  const keys = ledgerKeysOf(cluster, quota);
  const asked = clock.now();
  const listedEnough = ({ onlyChangedIn }: Count): boolean =>
    !onlyChangedIn || Boolean(changedIn?.every((namespace) => onlyChangedIn.includes(namespace)));
  const canReuseRecount = (last: Count | undefined): boolean =>
    !own && last !== undefined && last.countedAt > asked && (last.shown || !shown) && listedEnough(last);
  for (let polls = 1; !signal?.aborted; polls++) {
    const member = (await readMember(context, keys)) ?? (await joinCounter(context, quota, keys));
    if (canReuseRecount(member?.count)) return 'counted-by-another';
    const attempt = member
      ? await countUnderLease(context, { quota, keys, began: member, shown, needed, changedIn })
      : 'overtaken';
    if (attempt !== 'overtaken') return attempt === 'gone' ? undefined : attempt;
    if (clock.now() - asked > PATIENCE) throw new Error(`other recounts of ${quota.name} kept coming first`);
    await clock.sleep(backoffDelay(POLL, polls, context.random()), signal);
  }
  return undefined;
}
