import { isHeld } from '../../../lib/hold/names.ts';
import { type Hold, placeHold } from '../../../lib/hold/placeholder.ts';
import { TRASH_POLICY } from '../../../lib/hold/trash-policy.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { hasFinalizer, removingAnnotations, removingFinalizer } from '../../../lib/kube/finalizers.ts';
import type { Claim, PersistentVolume } from '../../../lib/kube/objects.ts';
import { recorderFor } from '../../../lib/kube/recorder.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { done, type Result } from '../../../lib/runtime/result.ts';
import type { HoldScope } from '../hold/observe.ts';
import { GUARDED, isForTrash, isInOldTrash, MIGRATING, TRASH_FINALIZER, trashCommand } from '../names.ts';
import { PLACEHOLDER_IN_THE_WAY } from '../requests.ts';
import { keepTimeText, type ResolvedKeepTime } from './keep-time.ts';
import { resolveKeepTime, saveClaim, trashPolicyFor, writeTrashPolicy } from './policy.ts';

/** On a held PV: the UID of the last claim that asked for it and was then deleted. Only the write matters. */
const WITHDRAWN = 'stowage.dev/withdrawn';

async function putInTrash(
  scope: HoldScope,
  claim: Claim,
  pv: PersistentVolume,
  time: ResolvedKeepTime,
): Promise<boolean> {
  const { ms: keepMs, problems: _, ...namespace } = time;
  const heldAt = Math.round(scope.clock.now());
  const expiresAt = heldAt + keepMs;
  const hold: Hold = { reason: 'trash', claim: saveClaim(claim), ...namespace, keepMs, heldAt, expiresAt };
  const annotations = {
    [TRASH_POLICY]: trashPolicyFor(pv, claim, time),
    [MIGRATING]: isInOldTrash(pv) ? '' : undefined,
  };
  if (!(await placeHold(scope.kube, pv, hold, annotations))) return false;
  const message = `Its volume is kept for ${keepTimeText(keepMs)}. To get it back: ${trashCommand('restore', pv.metadata.name, claim.metadata.namespace)}`;
  await recorderFor(scope, claims, claim.metadata).normal('MovedToTrash', message);
  return true;
}

/** Takes two writes: the admission policy keeps the finalizer on a deleted claim that still has `GUARDED`. */
export async function removeTrashFinalizer(kube: Kube, claim: Claim): Promise<void> {
  const unguarded = await kube.update(claims, claim, (live) => removingAnnotations(live, [GUARDED]));
  if (unguarded) await kube.update(claims, unguarded, (live) => removingFinalizer(live, TRASH_FINALIZER));
}

/**
 * Puts a deleted claim's volume in the trash, and removes the trash's finalizer. It waits until that is the last
 * finalizer, since until then a pod may use the volume. `named` is the PV in the claim's `spec.volumeName`.
 */
export async function finalizeClaim(scope: HoldScope, claim: Claim, named?: PersistentVolume): Promise<Result> {
  const { kube } = scope;
  if (!hasFinalizer(claim, TRASH_FINALIZER) || claim.metadata.finalizers?.length !== 1) return done;
  if (named?.spec.claimRef?.uid === claim.metadata.uid) {
    const keepTime = await resolveKeepTime(scope, claim, named);
    if (keepTime.ms === 0 || !isForTrash(named)) await writeTrashPolicy(kube, named, claim, keepTime);
    else if (!(await putInTrash(scope, claim, named, keepTime))) return PLACEHOLDER_IN_THE_WAY;
  } else if (named && isHeld(named)) {
    // If another worker is about to restore the PV to this claim, one of the two writes meets a conflict.
    await kube.patch(persistentVolumes, named, { metadata: { annotations: { [WITHDRAWN]: claim.metadata.uid } } });
  }
  await removeTrashFinalizer(kube, claim);
  return done;
}
