import { volumeKeyOf } from '../../../lib/api/volumes.ts';
import { provisionerOf } from '../../../lib/backends/ownership.ts';
import { SECOND } from '../../../lib/clock.ts';
import { coverOf, holdFromCover } from '../../../lib/hold/cover.ts';
import type { ReasonToKeep } from '../../../lib/hold/keep.ts';
import { marking } from '../../../lib/hold/keep-mark.ts';
import { type HoldReason, isRetained } from '../../../lib/hold/names.ts';
import { placeHold } from '../../../lib/hold/place.ts';
import type { Hold } from '../../../lib/hold/placeholder.ts';
import { claimOfVolume } from '../../../lib/hold/saved-claim.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import { done, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import { findView } from '../../../lib/runtime/view.ts';
import { RETAINED_BY_HANDLE } from '../indexes.ts';

export const FAILED_DELETE = 'VolumeFailedDelete';

function holdFor(reason: HoldReason, pv: PersistentVolume, now: number): Hold {
  const cover = coverOf(pv);
  const covered = cover && holdFromCover(pv, cover, now);
  return covered && reason === 'trash' ? covered : { reason, claim: covered?.claim ?? claimOfVolume(pv), heldAt: now };
}

/** Holds the volume of a Released PV, so that it also stays when a sidecar serves the driver. */
export async function keepVolume(scope: Scope, pv: PersistentVolume, keep: ReasonToKeep): Promise<Result> {
  const { kube, clock, recorder } = scope;
  if (keep.holdFor) {
    const isHeld = await placeHold(kube, pv, holdFor(keep.holdFor, pv, clock.now()), marking(pv, keep.awaited ?? []));
    if (!isHeld) return requeueAfter(SECOND, 'the placeholder of an earlier hold has yet to go');
  }
  const ways = keep.holdFor ? `. See stowage explain pv/${pv.metadata.name}` : '';
  await recorder.warning(FAILED_DELETE, `The volume stays: ${keep.reason}${ways}`);
  return done;
}

/**
 * Notes on a PV the twins that the bridge has seen under Retain, and returns the PV as it then is. Such a twin may be
 * gone by now, and it still keeps the volume.
 */
export async function noteRetainedTwins(
  { kube, request, settings }: Scope,
  pv: PersistentVolume | undefined,
): Promise<PersistentVolume | undefined> {
  if (!pv) return undefined;
  const view = findView(request.views, RETAINED_BY_HANDLE.name, volumeKeyOf(pv) ?? '');
  const isOurs = view && (settings.drivers.has(provisionerOf(pv) ?? '') || coverOf(pv));
  if (!isOurs) return pv;
  return kube.update(persistentVolumes, pv, (live) => {
    const annotations = isRetained(live) ? undefined : marking(live, view.names);
    return annotations && { metadata: { annotations } };
  });
}
