import { SECOND } from '../clock.ts';
import type { MergePatch } from '../kube/client.ts';
import type { Adoption, SidecarLease } from './election.ts';
import { ADOPTION, adoptionOf, expiryOf, heldAdoptionOf, isHeldBy } from './election.ts';
import type { ContainerRun } from './last-leader.ts';

/** The most that a Lease's duration can hold. */
const FOR_EVER = 2 ** 31 - 1;
/** An adoption that is not completed gives the driver back after this, whatever `failBackAfter` says. */
const ADOPTING_SECONDS = 120;
/** A release that is not completed gives the driver back after this. */
const RELEASING_SECONDS = 300;
/** Longer than any `callWindow`. */
const WIND_DOWN_SECONDS = 65;
const DEFAULT_DURATION_SECONDS = 15;
const VACANT = { holderIdentity: '', leaseDurationSeconds: DEFAULT_DURATION_SECONDS };
/** No sidecar asks for a longer Lease than this. */
const LONGEST_DURATION_SECONDS = 3600;

/** A Lease's times have microseconds, and the API server takes no fewer digits. */
const microTime = (time: number): string => new Date(time).toISOString().replace('Z', '000Z');

const patchOf = (adoption: Adoption, spec: object = {}): MergePatch => ({
  metadata: { annotations: { [ADOPTION]: JSON.stringify(adoption) } },
  spec,
});

const shortenedTo = ({ spec }: SidecarLease, seconds: number): object => ({
  leaseDurationSeconds: Math.min(spec?.leaseDurationSeconds ?? seconds, seconds),
});

/**
 * How many seconds the last leader may go on working after it loses the Lease: its retry period plus its renew
 * deadline. By default these add up to the Lease's duration, and a third is added for other settings and for its exit.
 * If an earlier adoption ended before its wait did, that wait still applies, even once the Lease is vacant.
 */
export function waitForLeader(lease: SidecarLease, holder: string): number {
  const { holderIdentity, leaseDurationSeconds = DEFAULT_DURATION_SECONDS } = lease.spec ?? {};
  if (!holderIdentity || holderIdentity === holder) return adoptionOf(lease, holder)?.waitSeconds ?? 0;
  return Math.ceil((leaseDurationSeconds * 4) / 3);
}

/**
 * Whether another holder has the Lease for too long to wait, as when someone edited only the holder of Stowage's Lease.
 */
export const outlastsAnyWait = (lease: SidecarLease, holder: string): boolean =>
  Boolean(lease.spec?.holderIdentity) &&
  !isHeldBy(lease, holder) &&
  (lease.spec?.leaseDurationSeconds ?? 0) > LONGEST_DURATION_SECONDS;

/**
 * Takes the Lease. A function's renewal later begins the serving, so nothing depends on the operator's machine's clock.
 */
export function taking(
  lease: SidecarLease,
  holder: string,
  now: number,
  { leader, provisionerOnly }: { leader?: ContainerRun[]; provisionerOnly?: true } = {},
): MergePatch {
  const waitSeconds = waitForLeader(lease, holder);
  const hasLeader = lease.spec?.holderIdentity && !isHeldBy(lease, holder);
  const lastLeader = hasLeader ? leader : adoptionOf(lease, holder)?.lastLeader;
  return patchOf(
    { holder, phase: 'adopting', waitSeconds, lastLeader, provisionerOnly },
    {
      holderIdentity: holder,
      acquireTime: microTime(now),
      renewTime: microTime(now),
      leaseDurationSeconds: ADOPTING_SECONDS + waitSeconds,
      leaseTransitions: (lease.spec?.leaseTransitions ?? 0) + 1,
    },
  );
}

/** Stops the renewals and the new work. A Lease whose last leader may still run allows no call at all. */
export function releasing(lease: SidecarLease, holder: string): MergePatch | undefined {
  const adoption = heldAdoptionOf(lease, holder);
  if (adoption?.phase === 'adopting') return patchOf({ ...adoption, phase: 'released' });
  return adoption?.phase === 'serving'
    ? patchOf({ ...adoption, phase: 'releasing' }, shortenedTo(lease, RELEASING_SECONDS))
    : undefined;
}

/**
 * Stops all calls, also on a Lease that Stowage holds and whose annotation is gone. On a Lease that the sidecars took
 * back, it ends the fail-back's alarm.
 */
export function released(lease: SidecarLease, holder: string): MergePatch | undefined {
  const [adoption, held] = [adoptionOf(lease, holder), isHeldBy(lease, holder)];
  if (adoption ? adoption.phase === 'released' : !held) return undefined;
  const seconds = Math.max(WIND_DOWN_SECONDS, adoption?.waitSeconds ?? 0);
  return patchOf({ ...adoption, holder, phase: 'released' }, held ? shortenedTo(lease, seconds) : {});
}

/**
 * How long released Leases must stay held, in milliseconds, given how long Stowage's calls may last. If it never came
 * to serve, the last leader may still run, and a standby that took the Lease sooner would work beside it.
 */
export function waitBeforeVacating(held: SidecarLease[], holder: string, callWindow: number): number {
  return Math.max(callWindow + SECOND, ...held.map((lease) => waitForLeader(lease, holder) * SECOND));
}

/** Lets a standby take the Lease at once. Every call must have ended. */
export function vacating(lease: SidecarLease, holder: string): MergePatch | undefined {
  if (heldAdoptionOf(lease, holder)?.phase !== 'released') return undefined;
  return { spec: VACANT };
}

/**
 * Any write to a held Lease restarts a standby's wait. So an expired Lease, under which no call can be running, is
 * vacated.
 */
function lettingGo(lease: SidecarLease, holder: string, now: number): MergePatch | undefined {
  return expiryOf(lease) <= now ? patchOf({ holder, phase: 'released' }, VACANT) : released(lease, holder);
}

interface RenewalFacts {
  own: SidecarLease;
  other: SidecarLease | undefined;
  holder: string;
  failBackAfter: number | 'never';
  /** The function has just reached the driver and the ledger. */
  ready: boolean;
  /** The last leader's container has not exited. */
  leaderRuns?: boolean;
  now: number;
}

/** Begins to serve once the last leader has stopped, and from then on keeps the Lease. */
function extending(adoption: Adoption, { holder, failBackAfter, leaderRuns, now }: RenewalFacts): MergePatch {
  const servesAt = adoption.servesAt ?? now + (adoption.waitSeconds ?? 0) * SECOND;
  if (adoption.phase === 'adopting' && (servesAt > now || leaderRuns)) return patchOf({ ...adoption, servesAt });
  const leaseDurationSeconds = failBackAfter === 'never' ? FOR_EVER : Math.ceil(failBackAfter / SECOND);
  const acquireTime = adoption.phase === 'adopting' ? microTime(now) : undefined;
  return patchOf(
    { holder, phase: 'serving', provisionerOnly: adoption.provisionerOnly },
    { acquireTime, renewTime: microTime(now), leaseDurationSeconds },
  );
}

/**
 * The patch with which a controller renews its Lease, or lets it go. It never takes a Lease that Stowage does not hold.
 */
export function renewing(renewal: RenewalFacts): MergePatch | undefined {
  const { own, other, holder, ready, now } = renewal;
  const adoption = heldAdoptionOf(own, holder);
  const otherPhase = heldAdoptionOf(other, holder)?.phase;
  if (adoption?.phase !== 'serving' && adoption?.phase !== 'adopting') return undefined;
  if (!adoption.provisionerOnly && otherPhase !== 'serving' && otherPhase !== 'adopting') {
    // Stowage serves a driver whole or not at all. An adoption may be about to take the other Lease.
    if (adoption.phase === 'adopting') return undefined;
    return otherPhase === 'releasing' ? releasing(own, holder) : lettingGo(own, holder, now);
  }
  return ready ? extending(adoption, renewal) : undefined;
}
