import { SECOND } from '../../../lib/clock.ts';
import { EXPIRES, EXPIRES_AS_WRITTEN, EXPIRES_AT, EXPIRING } from '../../../lib/hold/names.ts';
import { type Annotations, timeText } from '../../../lib/hold/placeholder.ts';
import { VOLUMES_BY_HANDLE } from '../../../lib/hold/twins.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { recorderFor } from '../../../lib/kube/recorder.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { done, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import { PUT_OFF_AT, TIMES_PUT_OFF } from '../names.ts';
import { LOOK_AHEAD } from '../requests.ts';
import { namesVolume, tryRestore } from '../restore/bind.ts';
import { expiryEditOf, isExpiryEdited } from './decide.ts';
import type { BoundHold, HoldScope } from './observe.ts';
import { GRACE, hadTimeToRestore, readUpSince } from './outage.ts';
import { releaseHold } from './release.ts';

/** How long before an expiry its view is asked for. The API server remembers changes for over a minute. */
const VIEW_AHEAD = 15 * SECOND;
/** Longer than a view takes to bring up to date, and too short to make an expiry count as late. */
const STAND_IN_AFTER = 3 * SECOND;

/** The placeholder has the expiry that counts. If the second write is lost, the two differ, and the PV is put right. */
async function setExpiry(
  { kube }: HoldScope,
  held: BoundHold,
  expiresAt: number,
  annotations: Annotations = {},
): Promise<void> {
  const text = timeText(expiresAt);
  await kube.patch(claims, held.placeholder, {
    metadata: { labels: { [EXPIRES_AT]: String(expiresAt) }, annotations },
  });
  await kube.patch(persistentVolumes, held.pv, {
    metadata: { annotations: { [EXPIRES]: text, [EXPIRES_AS_WRITTEN]: text } },
  });
}

export async function followEdit(scope: HoldScope, held: BoundHold): Promise<void> {
  const { pv, hold } = held;
  const edit = expiryEditOf(pv, hold.expiresAt ?? 0, scope.clock.now());
  if (!edit) return;
  await setExpiry(scope, held, edit.expiresAt);
  // Only one worker's patch replaces the user's text, and that worker answers.
  if (!isExpiryEdited(pv)) return;
  const recorder = recorderFor(scope, persistentVolumes, pv.metadata);
  const kept = `Its volume is kept until ${timeText(edit.expiresAt)}`;
  await (edit.problem
    ? recorder.warning('InvalidExpiry', `${edit.problem}. ${kept}`)
    : recorder.normal('ExpiryChanged', kept));
}

/** Returns whether a claim that names the PV has got it. Its own request may have been lost. */
async function offerToClaimants(scope: HoldScope, held: BoundHold): Promise<boolean> {
  const { namespace } = held.hold.claim.metadata;
  const waiting = await scope.kube.listAs(claims, { namespace }, unboundClaim);
  for (const claim of waiting.filter((each) => namesVolume(each, held.pv))) {
    if (await tryRestore(scope, held, claim)) return true;
  }
  return false;
}

const unboundClaim = (claim: Claim): Claim | undefined =>
  claim.spec.volumeName && claim.status?.phase !== 'Bound' ? claim : undefined;

const timesPutOff = ({ placeholder }: BoundHold): number =>
  Number(placeholder.metadata.annotations?.[TIMES_PUT_OFF]) || 0;

async function putOff(scope: HoldScope, held: BoundHold): Promise<void> {
  const now = Math.round(scope.clock.now());
  const expiresAt = now + Math.min(GRACE, held.hold.keepMs ?? GRACE);
  await setExpiry(scope, held, expiresAt, {
    [PUT_OFF_AT]: String(now),
    [TIMES_PUT_OFF]: String(timesPutOff(held) + 1),
  });
  const message = `Stowage was not working shortly before the expiry, so the volume is kept until ${timeText(expiresAt)}`;
  await recorderFor(scope, persistentVolumes, held.pv.metadata).normal('ExpiryPutOff', message, { single: true });
}

/** The hold came back with a restore of etcd. Since that snapshot, its volume may have been restored or kept for good. */
export async function dropExpiry(scope: HoldScope, { placeholder, pv }: BoundHold): Promise<void> {
  await scope.kube.patch(claims, placeholder, { metadata: { labels: { [EXPIRES_AT]: null } } });
  await scope.kube.patch(persistentVolumes, pv, {
    metadata: { annotations: { [EXPIRES]: null, [EXPIRES_AS_WRITTEN]: null } },
  });
  const message =
    'The cluster was restored from a backup, so the volume stays in the trash until it is restored or purged';
  await recorderFor(scope, persistentVolumes, pv.metadata).warning('ExpiryPutOff', message, { single: true });
}

/**
 * The sweep's requests have no views, and an expiry without one lists the cluster's PVs. So such a request writes to the PV,
 * which has the bridge send one that has, and then stands in only if that has not done the work.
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
  return wait(remaining + STAND_IN_AFTER);
}

/** Ends a hold whose time is over, if tenants have had their chance to restore. */
export async function expire(scope: HoldScope, held: BoundHold, now: number): Promise<void> {
  const { annotations, creationTimestamp = '' } = held.placeholder.metadata;
  const putOffAt = Number(annotations?.[PUT_OFF_AT] ?? 0);
  if (await offerToClaimants(scope, held)) return;
  // Only a purge that release 0.2.0 had begun leaves a hold no time at all.
  if (held.hold.expiresAt === held.hold.heldAt) return void (await releaseHold(scope, held, 'purged from the trash'));
  const service = {
    now,
    expiresAt: held.hold.expiresAt ?? now,
    workedAt: putOffAt || Date.parse(creationTimestamp),
    timesPutOff: timesPutOff(held),
    upSince: await readUpSince(scope),
  };
  await (hadTimeToRestore(service) ? releaseHold(scope, held, 'expired in the trash') : putOff(scope, held));
}
