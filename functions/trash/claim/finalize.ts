import { isHeld } from '../../../lib/hold/names.ts';
import type { Hold } from '../../../lib/hold/placeholder.ts';
import { placeHold } from '../../../lib/hold/placeholder.ts';
import { TRASH_POLICY } from '../../../lib/hold/trash-policy.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { hasFinalizer, removingAnnotations, removingFinalizer } from '../../../lib/kube/finalizers.ts';
import type { Claim, PersistentVolume } from '../../../lib/kube/objects.ts';
import { recorderFor } from '../../../lib/kube/recorder.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { done, type Result } from '../../../lib/runtime/result.ts';
import type { HoldScope } from '../hold/observe.ts';
import { GUARDED, hasOldLock, isForTrash, MIGRATING, TRASH_FINALIZER, trashCommand } from '../names.ts';
import { PLACEHOLDER_IN_THE_WAY } from '../requests.ts';
import { keepTimeText } from './keep-time.ts';
import { type ResolvedKeepTime, resolveKeepTime, saveClaim, trashPolicyFor, writeTrashPolicy } from './policy.ts';

/** An annotation on a held PV: the UID of the last claim that named it and was deleted. */
const WITHDRAWN = 'stowage.dev/withdrawn';

async function putInTrash(
  scope: HoldScope,
  claim: Claim,
  pv: PersistentVolume,
  terms: ResolvedKeepTime,
): Promise<boolean> {
  const { ms: keepMs, namespaceUid, namespaceLabels } = terms;
  const heldAt = Math.round(scope.clock.now());
  const hold: Hold = {
    reason: 'trash',
    claim: saveClaim(claim),
    namespaceUid,
    namespaceLabels,
    keepMs,
    heldAt,
    expiresAt: heldAt + keepMs,
  };
  const annotations = {
    [TRASH_POLICY]: trashPolicyFor(pv, claim, terms),
    [MIGRATING]: hasOldLock(pv) ? '' : undefined,
  };
  if (!(await placeHold(scope.kube, pv, hold, annotations))) return false;
  const message = `Its volume is kept for ${keepTimeText(keepMs)}. To get it back: ${trashCommand('restore', pv.metadata.name, claim.metadata.namespace)}`;
  await recorderFor(scope, claims, claim.metadata).normal('MovedToTrash', message);
  return true;
}

/** The guard goes by the annotation that a deleted claim had before a write, so that is removed first. */
export async function removeTrashFinalizer(kube: Kube, claim: Claim): Promise<void> {
  const unguarded = await kube.update(claims, claim, (live) => removingAnnotations(live, [GUARDED]));
  if (unguarded) await kube.update(claims, unguarded, (live) => removingFinalizer(live, TRASH_FINALIZER));
}

/**
 * Lets a deleted claim go once its volume is held. That waits for the claim's other finalizers, since a pod may use it
 * for as long as it has one. `named` is the PV that it names.
 */
export async function finalizeClaim(
  scope: HoldScope,
  claim: Claim,
  named: PersistentVolume | undefined,
): Promise<Result> {
  const { kube } = scope;
  if (!hasFinalizer(claim, TRASH_FINALIZER) || claim.metadata.finalizers?.length !== 1) return done;
  if (named?.spec.claimRef?.uid === claim.metadata.uid) {
    const terms = await resolveKeepTime(scope, claim, named);
    if (terms.ms === 0 || !isForTrash(named)) await writeTrashPolicy(kube, named, claim, terms);
    else if (!(await putInTrash(scope, claim, named, terms))) return PLACEHOLDER_IN_THE_WAY;
  } else if (named && isHeld(named)) {
    // A worker that is about to give it the PV now meets a conflict, or this write does.
    await kube.patch(persistentVolumes, named, { metadata: { annotations: { [WITHDRAWN]: claim.metadata.uid } } });
  }
  await removeTrashFinalizer(kube, claim);
  return done;
}
