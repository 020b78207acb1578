import { SECOND } from '../../../lib/clock.ts';
import { addingKeptFor } from '../../../lib/hold/keep-mark.ts';
import { type HoldReason, isRetained } from '../../../lib/hold/names.ts';
import { type Hold, placeHold } from '../../../lib/hold/placeholder.ts';
import { claimOfVolume } from '../../../lib/hold/saved-claim.ts';
import { holdFromTrashPolicy, trashPolicyOf } from '../../../lib/hold/trash-policy.ts';
import { type ReasonToKeep, VOLUMES_BY_HANDLE } from '../../../lib/hold/twins.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import { done, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import { findView, type View } from '../../../lib/runtime/view.ts';
import { volumeKeyOf } from '../../../lib/volumes/identity.ts';
import { RETAINED_BY_HANDLE } from '../indexes.ts';
import { reclaimStep } from './decide.ts';
import { findMissedTwins, isGuardedByTwins } from './missed-twins.ts';

export const FAILED_DELETE = 'VolumeFailedDelete';

function holdFor(reason: HoldReason, pv: PersistentVolume, now: number): Hold {
  const policy = trashPolicyOf(pv);
  const trashed = policy && holdFromTrashPolicy(pv, policy, now);
  return trashed && reason === 'trash' ? trashed : { reason, claim: trashed?.claim ?? claimOfVolume(pv), heldAt: now };
}

/** Holds the volume of a Released PV, so that it also stays when a sidecar serves the driver. */
export async function keepVolume(scope: Scope, pv: PersistentVolume, keep: ReasonToKeep): Promise<Result> {
  const { kube, clock, recorder } = scope;
  if (keep.holdFor) {
    const isHeld = await placeHold(
      kube,
      pv,
      holdFor(keep.holdFor, pv, clock.now()),
      addingKeptFor(pv, keep.awaited ?? []),
    );
    if (!isHeld) return requeueAfter(SECOND, 'the placeholder of an earlier hold has yet to go');
  }
  const ways = keep.holdFor ? `. See stowage explain pv/${pv.metadata.name}` : '';
  await recorder.warning(FAILED_DELETE, `The volume stays: ${keep.reason}${ways}`);
  return done;
}

/**
 * Notes on a PV the twins that have been seen under Retain, and returns the PV as it then is. Such a twin may be
 * gone by now, and it still keeps the volume.
 */
export async function noteRetainedTwins(
  scope: Scope,
  pv: PersistentVolume | undefined,
): Promise<PersistentVolume | undefined> {
  const { kube, request, settings } = scope;
  if (!pv || !isGuardedByTwins(pv, settings)) return pv;
  const viewIn = (index: string): View | undefined => findView(request.views, index, volumeKeyOf(pv) ?? '');
  const isDue = reclaimStep(pv, settings) === 'delete';
  const missed = isDue ? await findMissedTwins(scope, pv, viewIn(VOLUMES_BY_HANDLE.name)) : [];
  const names = [...(viewIn(RETAINED_BY_HANDLE.name)?.names ?? []), ...missed];
  if (names.length === 0) return pv;
  return kube.update(persistentVolumes, pv, (live) => {
    const annotations = isRetained(live) ? undefined : addingKeptFor(live, names);
    return annotations && { metadata: { annotations } };
  });
}
