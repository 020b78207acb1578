import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { isEnabled } from '../../../lib/config/schema.ts';
import { isRefusal } from '../../../lib/kube/errors.ts';
import { checkFormat, type Key, LEDGER_FORMAT } from '../../../lib/ledger/table.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { done, type Result } from '../../../lib/runtime/result.ts';
import { sendProbe } from '../../quota/api.ts';

/** The time that tenants get to restore after an outage, unless the keep time is shorter. */
export const GRACE = 10 * MINUTE;
/** The sweep asks for a heartbeat every minute, so a longer gap between two is an outage. */
export const MAX_HEARTBEAT_GAP = 150 * SECOND;
/** An expiry's message is timed to the second, so one that arrives later than this was delayed by an outage. */
const LATE = 10 * SECOND;
/** After this many, lateness is put down to a slow queue, and no longer to outages. */
const MAX_POSTPONEMENTS = 5;

/** What is known of Stowage's availability before an expiry. */
export interface Availability {
  now: number;
  expiresAt: number;
  /** When the hold began, or its expiry was last postponed. Stowage is known to have been working then. */
  workedAt: number;
  timesPostponed: number;
  /** Since when tenants have been able to restore without a break. Undefined if they cannot now. */
  upSince: number | undefined;
}

export function hadTimeToRestore({ now, expiresAt, workedAt, timesPostponed, upSince }: Availability): boolean {
  // A queue that is always somewhat behind must not postpone an expiry for ever.
  const isLate = now - expiresAt > (timesPostponed < MAX_POSTPONEMENTS ? LATE : MAX_HEARTBEAT_GAP);
  return !isLate && upSince !== undefined && upSince <= Math.max(expiresAt - GRACE, workedAt + MAX_HEARTBEAT_GAP);
}

const heartbeatKey = ({ cluster }: Cluster): Key => ({ pk: `${cluster}#cluster`, sk: 'trash-pulse' });

/** While the quota webhook is down, the API server refuses the claim with which a tenant would restore. */
async function admitsClaims({ kube, settings }: Cluster): Promise<boolean> {
  return !isEnabled(settings, 'quota') || sendProbe(kube, 0).then(() => true, isRefusal);
}

export async function readUpSince(cluster: Cluster): Promise<number | undefined> {
  const [item, isUp] = await Promise.all([cluster.table.get(heartbeatKey(cluster)), admitsClaims(cluster)]);
  const now = cluster.clock.now();
  if (!isUp) return undefined;
  return item && now - Number(checkFormat(item).seenAt) <= MAX_HEARTBEAT_GAP ? Number(item.upSince) : now;
}

/** A heartbeat proves that the sweep, the trash's queue and function, the ledger and the quota webhook all work. */
export async function recordHeartbeat(cluster: Cluster): Promise<Result> {
  const upSince = await readUpSince(cluster);
  const seenAt = upSince === undefined ? 0 : cluster.clock.now();
  await cluster.table.put({ ...heartbeatKey(cluster), v: LEDGER_FORMAT, seenAt, upSince });
  return done;
}
