import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { isEnabled } from '../../../lib/config/schema.ts';
import { isRefusal } from '../../../lib/kube/errors.ts';
import { checkFormat, type Key, LEDGER_FORMAT } from '../../../lib/ledger/table.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { done, type Result } from '../../../lib/runtime/result.ts';
import { sendProbe } from '../../quota/api.ts';

/** The time that tenants get to restore after an outage, unless the keep time is shorter. */
export const GRACE = 10 * MINUTE;
/** The sweep asks for a pulse every minute, so a longer gap between two is an outage. */
export const LONGEST_GAP = 150 * SECOND;
/** An expiry's message is timed to the second, so one that comes later than this was held up. */
const LATE = 10 * SECOND;
/** One who is late this often has a slow queue, and no series of outages. */
const MOST_PUT_OFFS = 5;

/** What is known of the service before an expiry. */
export interface Service {
  now: number;
  expiresAt: number;
  /** When the hold began, or when its expiry was last put off. Stowage worked then. */
  workedAt: number;
  timesPutOff: number;
  /** Since when tenants have been able to restore without a break. Undefined if they cannot now. */
  upSince: number | undefined;
}

export function hadTimeToRestore({ now, expiresAt, workedAt, timesPutOff, upSince }: Service): boolean {
  // A queue that is always somewhat behind must not put an expiry off for ever.
  const isLate = now - expiresAt > (timesPutOff < MOST_PUT_OFFS ? LATE : LONGEST_GAP);
  return !isLate && upSince !== undefined && upSince <= Math.max(expiresAt - GRACE, workedAt + LONGEST_GAP);
}

const pulseKey = ({ cluster }: Cluster): Key => ({ pk: `${cluster}#cluster`, sk: 'trash-pulse' });

/** While the quota webhook does not answer, it refuses the claim with which a tenant would restore. */
async function admitsClaims({ kube, settings }: Cluster): Promise<boolean> {
  return !isEnabled(settings, 'quota') || sendProbe(kube, 0).then(() => true, isRefusal);
}

export async function readUpSince(cluster: Cluster): Promise<number | undefined> {
  const [item, isUp] = await Promise.all([cluster.table.get(pulseKey(cluster)), admitsClaims(cluster)]);
  const now = cluster.clock.now();
  if (!isUp) return undefined;
  return item && now - Number(checkFormat(item).seenAt) <= LONGEST_GAP ? Number(item.upSince) : now;
}

/** A pulse comes from the sweep through the trash's queue, so it shows that all that a restore needs was working. */
export async function recordHeartbeat(cluster: Cluster): Promise<Result> {
  const upSince = await readUpSince(cluster);
  const seenAt = upSince === undefined ? 0 : cluster.clock.now();
  await cluster.table.put({ ...pulseKey(cluster), v: LEDGER_FORMAT, seenAt, upSince });
  return done;
}
