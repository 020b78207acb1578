import { SECOND } from '../../../lib/clock.ts';
import { EXPIRES, EXPIRES_AS_WRITTEN, EXPIRES_AT, EXPIRING } from '../../../lib/hold/names.ts';
import { type Annotations, timeText } from '../../../lib/hold/placeholder.ts';
import { VOLUMES_BY_HANDLE } from '../../../lib/hold/twins.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { recorderFor } from '../../../lib/kube/recorder.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { done, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import { LOOK_AHEAD } from '../requests.ts';
import { namesVolume, tryRestore } from '../restore/bind.ts';
import { expiryEditOf, isExpiryEdited } from './decide.ts';
import type { BoundHold, HoldScope } from './observe.ts';
import { GRACE, hadTimeToRestore, readUpSince } from './outage.ts';
import { releaseHold } from './release.ts';

/** On a placeholder: when an outage last postponed its expiry, in epoch milliseconds, and how often one has. */
const POSTPONED_AT = 'stowage.dev/put-off-at';
const TIMES_POSTPONED = 'stowage.dev/times-put-off';

/** How long before an expiry a view is asked for. The API server keeps the changes since then for over a minute. */
const VIEW_AHEAD = 15 * SECOND;
/** Long enough for the request with the view to finish, and too short for the expiry to count as late. */
const FALLBACK_DELAY = 3 * SECOND;

/** The placeholder's expiry is the one that counts. If the second write is lost, the next reconcile fixes the PV. */
async function setExpiry(
  { kube }: HoldScope,
  held: BoundHold,
  expiresAt: number | undefined,
  annotations?: Annotations,
): Promise<void> {
  const text = expiresAt === undefined ? null : timeText(expiresAt);
  const labels = { [EXPIRES_AT]: expiresAt === undefined ? null : String(expiresAt) };
  await kube.patch(claims, held.placeholder, { metadata: { labels, annotations } });
  const onPv = { [EXPIRES]: text, [EXPIRES_AS_WRITTEN]: text };
  await kube.patch(persistentVolumes, held.pv, { metadata: { annotations: onPv } });
}

export async function applyExpiryEdit(scope: HoldScope, held: BoundHold): Promise<void> {
  const { pv, hold } = held;
  const edit = expiryEditOf(pv, hold.expiresAt ?? 0, scope.clock.now());
  if (!edit) return;
  await setExpiry(scope, held, edit.expiresAt);
  // Only the worker whose patch replaced the user's text records the Event, so it is recorded once.
  if (!isExpiryEdited(pv)) return;
  const recorder = recorderFor(scope, persistentVolumes, pv.metadata);
  const kept = `Its volume is kept until ${timeText(edit.expiresAt)}`;
  await (edit.problem
    ? recorder.warning('InvalidExpiry', `${edit.problem}. ${kept}`)
    : recorder.normal('ExpiryChanged', kept));
}

/** Restores the PV to a claim that names it, in case that claim's own request was lost. Returns whether it did. */
async function restoreToWaitingClaim(scope: HoldScope, held: BoundHold): Promise<boolean> {
  const { namespace } = held.hold.claim.metadata;
  const waiting = await scope.kube.listAs(claims, { namespace }, unboundClaim);
  for (const claim of waiting.filter((each) => namesVolume(each, held.pv))) {
    if (await tryRestore(scope, held, claim)) return true;
  }
  return false;
}

const unboundClaim = (claim: Claim): Claim | undefined =>
  claim.spec.volumeName && claim.status?.phase !== 'Bound' ? claim : undefined;

const timesPostponed = ({ placeholder }: BoundHold): number =>
  Number(placeholder.metadata.annotations?.[TIMES_POSTPONED]) || 0;

async function postpone(scope: HoldScope, held: BoundHold): Promise<void> {
  const now = Math.round(scope.clock.now());
  const expiresAt = now + Math.min(GRACE, held.hold.keepMs ?? GRACE);
  await setExpiry(scope, held, expiresAt, {
    [POSTPONED_AT]: String(now),
    [TIMES_POSTPONED]: String(timesPostponed(held) + 1),
  });
  const message = `Stowage was not working shortly before the expiry, so the volume is kept until ${timeText(expiresAt)}`;
  await recorderFor(scope, persistentVolumes, held.pv.metadata).normal('ExpiryPutOff', message, { single: true });
}

/**
 * For a hold that came back with a restore of etcd. After that snapshot, its volume may have been restored or kept for
 * good, so it must not expire.
 */
export async function dropExpiry(scope: HoldScope, held: BoundHold): Promise<void> {
  await setExpiry(scope, held, undefined);
  const message =
    'The cluster was restored from a backup, so the volume stays in the trash until it is restored or purged';
  await recorderFor(scope, persistentVolumes, held.pv.metadata).warning('ExpiryPutOff', message, { single: true });
}

/**
 * An expiry looks for the PV's twins, which without a view means listing all PVs. The sweep's requests have no views.
 * So such a request writes to the PV, which makes the bridge send one with a view, and comes back a little after the
 * expiry in case that one was lost.
 */
export async function awaitExpiry({ kube, request }: HoldScope, { pv, hold }: BoundHold, now: number): Promise<Result> {
  const { expiresAt = 0 } = hold;
  const remaining = expiresAt - now;
  const wait = (ms: number): Result => requeueAfter(ms, 'it is in the trash');
  if (remaining > LOOK_AHEAD) return done;
  if (request?.views?.some(({ index }) => index === VOLUMES_BY_HANDLE.name)) return wait(remaining);
  if (remaining > VIEW_AHEAD) return wait(remaining - VIEW_AHEAD);
  if (pv.metadata.annotations?.[EXPIRING] !== timeText(expiresAt))
    await kube.patch(persistentVolumes, pv, { metadata: { annotations: { [EXPIRING]: timeText(expiresAt) } } });
  return wait(remaining + FALLBACK_DELAY);
}

/** Ends a hold whose time is over, unless an outage has kept tenants from restoring. */
export async function expire(scope: HoldScope, held: BoundHold, now: number): Promise<void> {
  const { annotations, creationTimestamp = '' } = held.placeholder.metadata;
  const postponedAt = Number(annotations?.[POSTPONED_AT] ?? 0);
  if (await restoreToWaitingClaim(scope, held)) return;
  // A hold that expires as it begins was migrated from a purge that release 0.2.0 had begun.
  if (held.hold.expiresAt === held.hold.heldAt) return void (await releaseHold(scope, held, 'purged from the trash'));
  const availability = {
    now,
    expiresAt: held.hold.expiresAt ?? now,
    workedAt: postponedAt || Date.parse(creationTimestamp),
    timesPostponed: timesPostponed(held),
    upSince: await readUpSince(scope),
  };
  await (hadTimeToRestore(availability) ? releaseHold(scope, held, 'expired in the trash') : postpone(scope, held));
}
