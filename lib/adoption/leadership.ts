import { SECOND } from '../clock.ts';
import type { DriverSettings } from '../config/driver.ts';
import { isEnabled } from '../config/schema.ts';
import type { Cluster } from '../runtime/ports.ts';
import {
  adoptableNamed,
  adoptionOf,
  expiryOf,
  heldAdoptionOf,
  holderIdentity,
  isHeldBy,
  isProvisionerOnly,
  isUnattended,
  type Replacer,
  readLeases,
  rivalOf,
  SIDECARS,
  type SidecarLease,
  withControllers,
} from './election.ts';

/** Covers the difference between the clocks of the function that renews and the one that calls. */
export const CLOCK_SKEW = 5 * SECOND;
const READ_ALLOWANCE = 10 * SECOND;
const LOOK_AGAIN = 30 * SECOND;

export type LeadershipState =
  | 'serving'
  /** Stowage has the Leases, and waits for the last leaders to stop. */
  | 'adopting'
  /** Stowage finishes what it has begun, and begins nothing. */
  | 'releasing'
  /** Stowage has the Leases, but they have not been renewed in time. No sidecar has taken them. */
  | 'lapsed'
  /** Stowage holds a Lease whose annotation is gone, so it neither serves nor lets go. */
  | 'unmarked'
  /** Stowage has stopped, and still holds a Lease. */
  | 'letting-go'
  /** The sidecars lead, or may. */
  | 'standing-by'
  /** A sidecar took a Lease that Stowage had not released, and Stowage still holds the other. */
  | 'failing-back'
  /** The sidecars took a Lease that Stowage had not released. */
  | 'failed-back'
  | 'another-deployment'
  | 'no-lease';

/** Who leads for a driver, Stowage or the sidecars, according to one read of its Leases. */
export interface DriverLeadership {
  state: LeadershipState;
  /** When the present holder took over. Undefined for a driver without sidecars, and when the Leases do not tell. */
  since?: number;
  /** The sidecars may lead, but nobody renews one of their Leases. */
  unattended?: boolean;
  /** Stowage replaces only csi-provisioner, so the other fields are about that sidecar's Lease alone. */
  provisionerOnly?: boolean;
  /** Calls to the driver that rely on this read must end by then. Zero if none may be made. */
  callsUntil: number;
  /** When work that has to wait should look again. */
  retryAt: number;
}

const WITHOUT_SIDECARS: DriverLeadership = { state: 'serving', callsUntil: Infinity, retryAt: 0 };

export const isLeader = ({ state }: DriverLeadership): boolean => state === 'serving';
/** No sidecar will do the work, and Stowage is expected to. */
export const willLead = ({ state }: DriverLeadership): boolean => state === 'adopting' || state === 'lapsed';

/** Stowage holds no Lease, and neither does another deployment. */
export const sidecarsLead = ({ state }: DriverLeadership): boolean => SERVED_BY[state] === 'sidecars';

/** Stowage has stopped serving, and no operator asked it to. */
export const isLost = ({ state }: DriverLeadership): boolean =>
  ['lapsed', 'unmarked', 'failing-back', 'failed-back'].includes(state);

/** Every call of an attempt ends this long after it read the Leases, at the latest. */
export const callWindow = ({ timeout }: DriverSettings): number => timeout + READ_ALLOWANCE;

const leasesThatCount = (found: (SidecarLease | undefined)[], holder: string): (SidecarLease | undefined)[] =>
  isProvisionerOnly(found, holder) ? found.slice(0, 1) : found;

export function leadershipStateOf(found: (SidecarLease | undefined)[], holder: string): LeadershipState {
  const leases = leasesThatCount(found, holder);
  const phases = leases.map((lease) => heldAdoptionOf(lease, holder)?.phase);
  const holdsOne = leases.some((lease) => isHeldBy(lease, holder));
  if (leases.includes(undefined) && !holdsOne) return 'no-lease';
  if (leases.some((lease) => rivalOf(lease, holder))) return 'another-deployment';
  if (leases.some((lease, index) => !phases[index] && isHeldBy(lease, holder))) return 'unmarked';
  if (leases.some((lease, index) => !phases[index] && adoptionOf(lease, holder)?.phase === 'serving'))
    return holdsOne ? 'failing-back' : 'failed-back';
  if (phases.includes(undefined) || phases.includes('released')) return holdsOne ? 'letting-go' : 'standing-by';
  if (phases.includes('adopting')) return 'adopting';
  return phases.includes('releasing') ? 'releasing' : 'serving';
}

/** The latest `acquireTime`. Undefined once its holder has stopped or left, since the Lease still shows that time. */
function sinceOf(leases: SidecarLease[], state: LeadershipState): number | undefined {
  const stopped = state === 'unmarked' || state === 'letting-go' || state === 'no-lease';
  if (stopped || leases.some(({ spec }) => !spec?.holderIdentity)) return undefined;
  return Math.max(...leases.map(({ spec }) => Date.parse(spec?.acquireTime ?? '') || 0)) || undefined;
}

/** `now` is from before the Leases were read. */
export function leadershipOf(
  found: (SidecarLease | undefined)[],
  holder: string,
  settings: DriverSettings,
  now: number,
): DriverLeadership {
  const leases = leasesThatCount(found, holder).filter((lease) => lease !== undefined);
  const state = leadershipStateOf(found, holder);
  const since = sinceOf(leases, state);
  const provisionerOnly = isProvisionerOnly(found, holder) || undefined;
  if (state === 'adopting') {
    const servesAt = Math.max(now + 2 * SECOND, ...leases.map((lease) => adoptionOf(lease, holder)?.servesAt ?? 0));
    return { state, since, provisionerOnly, callsUntil: 0, retryAt: servesAt + SECOND };
  }
  const callsUntil = now + callWindow(settings);
  const longEnough = leases.every((lease) => callsUntil + CLOCK_SKEW <= expiryOf(lease));
  const calls = (state === 'serving' || state === 'releasing') && longEnough;
  const unattended = SERVED_BY[state] === 'sidecars' && leases.some((lease) => isUnattended(lease, now));
  return {
    state: state === 'serving' && !calls ? 'lapsed' : state,
    since: unattended ? undefined : since,
    unattended,
    provisionerOnly,
    callsUntil: calls ? callsUntil : 0,
    retryAt: now + LOOK_AGAIN,
  };
}

/** Reads the Leases live. For a driver without `sidecars` it reads nothing. */
export async function readLeadership(cluster: Cluster, driverName: string): Promise<DriverLeadership> {
  const driver = adoptableNamed(cluster.settings, driverName);
  if (!driver) return WITHOUT_SIDECARS;
  const now = cluster.clock.now();
  const [leases, holder] = await Promise.all([readLeases(cluster.kube, driver), holderIdentity(cluster)]);
  return leadershipOf(leases, holder, driver.settings, now);
}

/** A driver's leadership, as it is reported to an operator. */
export interface ReportedLeadership extends DriverLeadership {
  /** For a driver without `sidecars`: the controllers that replace a sidecar and are off, if there are any. */
  switchedOff: string[] | undefined;
}

export async function reportLeadership(
  cluster: Cluster,
  controllers: readonly Replacer[],
  driverName: string,
): Promise<ReportedLeadership> {
  const { settings } = cluster;
  const replacers = adoptableNamed(settings, driverName) ? [] : withControllers(controllers);
  const off = replacers.map(({ controller }) => controller).filter((controller) => !isEnabled(settings, controller));
  return { ...(await readLeadership(cluster, driverName)), switchedOff: off.length > 0 ? off : undefined };
}

const WHO_SERVES: Record<LeadershipState, string> = {
  serving: 'Stowage',
  adopting: 'nobody: Stowage is adopting it',
  releasing: 'Stowage, which is releasing it',
  lapsed: 'nobody: Stowage has not renewed its Leases',
  unmarked: 'nobody: Stowage holds a Lease that has lost its annotation',
  'letting-go': 'one sidecar at most: Stowage is letting go, and still holds a Lease',
  'failing-back': 'one sidecar, after a fail-back: Stowage still holds the other Lease',
  'standing-by': 'its sidecars',
  'failed-back': 'its sidecars, after a fail-back',
  'another-deployment': 'another Stowage deployment',
  'no-lease': 'its sidecars, if any run: a Lease is missing',
};

const isAllOff = ({ switchedOff }: { switchedOff?: string[] }): boolean => switchedOff?.length === SIDECARS.length;

export function whoServes(
  leadership: Pick<DriverLeadership, 'state' | 'unattended' | 'provisionerOnly'> & { switchedOff?: string[] },
): string {
  const off = leadership.switchedOff?.join(' and ');
  if (off) return isAllOff(leadership) ? `its sidecars, if any run: ${off} are off` : `Stowage, with ${off} off`;
  if (leadership.unattended) return 'one sidecar at most: nobody renews a Lease';
  return leadership.provisionerOnly && leadership.state === 'serving'
    ? 'Stowage, in place of csi-provisioner only'
    : WHO_SERVES[leadership.state];
}

/** Who serves a driver, in one word, for JSON output and metrics. */
export type ServedBy = 'stowage' | 'sidecars' | 'another-deployment' | 'nobody';

const SERVED_BY: Record<LeadershipState, ServedBy> = {
  serving: 'stowage',
  releasing: 'stowage',
  adopting: 'nobody',
  lapsed: 'nobody',
  unmarked: 'nobody',
  'letting-go': 'nobody',
  'failing-back': 'nobody',
  'standing-by': 'sidecars',
  'failed-back': 'sidecars',
  'no-lease': 'sidecars',
  'another-deployment': 'another-deployment',
};

export function servedByOf(leadership: ReportedLeadership): ServedBy {
  if (isAllOff(leadership)) return 'sidecars';
  return leadership.unattended ? 'nobody' : SERVED_BY[leadership.state];
}
