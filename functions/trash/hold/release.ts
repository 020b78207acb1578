import { handleOf } from '../../../lib/backends/migration.ts';
import { addingKeptFor, NO_KEEP_MARK, removingKeptFor } from '../../../lib/hold/keep-mark.ts';
import { HELD_FOR, HELD_FROM, HOLD_ENDED, isHeld, isHeldAsTwin, isRetained } from '../../../lib/hold/names.ts';
import { type Annotations, bindingTo, claimNameOf, NOT_IN_TRASH } from '../../../lib/hold/placeholder.ts';
import { TRASH_POLICY } from '../../../lib/hold/trash-policy.ts';
import { type ClaimedVolume, readTwins, whyTwinsNeedVolume } from '../../../lib/hold/twins.ts';
import type { KubeObject, PersistentVolume } from '../../../lib/kube/objects.ts';
import { recorderFor } from '../../../lib/kube/recorder.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import { volumeRequest } from '../requests.ts';
import type { BoundHold, HoldScope } from './observe.ts';

/** What became of a volume when its hold was asked to end. `briefly`: the obstacle will go by itself in a moment. */
export type ReleaseOutcome = { is: 'deleted' | 'retained' } | { is: 'held'; reason: string; briefly?: boolean };

/** The annotations for the write that takes a PV from its placeholder. */
export const holdEndedAnnotations = (placeholder: KubeObject): Annotations => ({
  [HOLD_ENDED]: placeholder.metadata.uid,
  [HELD_FOR]: null,
  [HELD_FROM]: null,
  ...NOT_IN_TRASH,
});

/** Ends the hold and leaves the PV Released under Retain. */
export async function keepForGood(scope: HoldScope, { pv, placeholder, hold }: BoundHold): Promise<ReleaseOutcome> {
  const retain = { persistentVolumeReclaimPolicy: 'Retain' } as const;
  const patch = bindingTo(hold.claim.metadata, holdEndedAnnotations(placeholder), retain);
  await scope.kube.patch(persistentVolumes, pv, patch);
  const message = 'Stowage no longer holds the volume, and the reclaim policy Retain keeps it';
  await recorderFor(scope, persistentVolumes, pv.metadata).normal('LeftTrash', message);
  return { is: 'retained' };
}

/** Otherwise the twins would take the removal of `pv` as a sign that a user wants the volume kept. */
async function removeFromKeptFor({ kube }: HoldScope, pv: PersistentVolume, twins: PersistentVolume[]): Promise<void> {
  const updates = twins.map((twin) =>
    kube.update(persistentVolumes, twin, (live) => {
      const annotations = removingKeptFor(live, pv);
      return annotations && { metadata: { annotations } };
    }),
  );
  await Promise.all(updates);
}

/** Whether the PV's claim is gone and its policy is Delete. Kubernetes may still call it Bound for a moment. */
const isAboutToBeDeleted = ({ pv, claim }: ClaimedVolume): boolean =>
  !isRetained(pv) && !isHeld(pv) && Boolean(pv.spec.claimRef?.uid) && claim?.metadata.uid !== pv.spec.claimRef?.uid;

/** The PVs of one volume are released one at a time, so that none is still Bound when the volume is deleted. */
function twinToWaitFor(pv: PersistentVolume, others: ClaimedVolume[]): ClaimedVolume | undefined {
  const waitsToo = (other: PersistentVolume): boolean => isHeldAsTwin(other) && !isRetained(other);
  if (isRetained(pv) || !others.every((other) => isAboutToBeDeleted(other) || waitsToo(other.pv))) return undefined;
  return others.find(isAboutToBeDeleted) ?? others.find((other) => other.pv.metadata.name < pv.metadata.name);
}

/**
 * Points the PV back at its deleted claim, so that Kubernetes calls it Released and its reclaim policy applies. While
 * another PV needs the volume, it stays held as a twin instead. `at-once` does not wait for the twins that go first.
 * `purge` does not either, and also ignores twins that have been removed.
 */
export async function releaseHold(
  scope: HoldScope,
  held: BoundHold,
  why: string,
  how: 'in-turn' | 'at-once' | 'purge' = 'in-turn',
): Promise<ReleaseOutcome> {
  const isPurge = how === 'purge';
  const { kube, log } = scope;
  const { pv, placeholder, hold } = held;
  // A twin stays held even under Retain: if a backup set it to Delete again, the other PV would lose its volume.
  if (isRetained(pv) && (isPurge || hold.reason !== 'twin')) return keepForGood(scope, held);

  const others = await readTwins(scope, pv, scope.request?.views);
  const first = hold.reason === 'twin' && how === 'in-turn' ? twinToWaitFor(pv, others) : undefined;
  if (first) {
    const reason = `the PV ${first.pv.metadata.name} names the same volume, and goes first`;
    return { is: 'held', reason, briefly: isAboutToBeDeleted(first) };
  }
  const keep = whyTwinsNeedVolume(pv, others, isPurge);
  if (keep) {
    const marks = addingKeptFor(pv, keep.awaited ?? []);
    const annotations = { ...marks, ...NOT_IN_TRASH, [HELD_FOR]: 'twin', [TRASH_POLICY]: null };
    if (marks || !isHeldAsTwin(pv)) await kube.patch(persistentVolumes, pv, { metadata: { annotations } });
    return { is: 'held', reason: keep.reason };
  }
  if (isRetained(pv)) return keepForGood(scope, held);

  const twins = others.map((other) => other.pv);
  await removeFromKeptFor(scope, pv, twins);
  const annotations = { ...holdEndedAnnotations(placeholder), ...NO_KEEP_MARK, [TRASH_POLICY]: null };
  await kube.patch(persistentVolumes, pv, bindingTo(hold.claim.metadata, annotations));
  const about = { handle: handleOf(pv), claim: claimNameOf(hold), pv: pv.metadata.name, reason: why };
  log.info(about, 'volume handed to its provisioner for deletion');
  await scope.enqueue(twins.filter(isHeldAsTwin).map(({ metadata }) => volumeRequest(metadata.name)));
  return { is: 'deleted' };
}
