import { GUARDED, TRASH_FINALIZER } from '../../lib/api/trash.ts';
import { SECOND } from '../../lib/clock.ts';
import { COVER } from '../../lib/hold/cover.ts';
import { isHeld, isRetained, MIGRATING, TRASH_NAMESPACE } from '../../lib/hold/names.ts';
import { placeHold } from '../../lib/hold/place.ts';
import type { Hold } from '../../lib/hold/placeholder.ts';
import { RESTORED_FROM, RESTORING, saveClaim } from '../../lib/hold/saved-claim.ts';
import { hasFinalizer, removingAnnotation, removingFinalizer } from '../../lib/kube/finalizers.ts';
import { type Claim, isTerminating, type PersistentVolume } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { listNames } from '../../lib/list-names.ts';
import { done, type Result, requeueAfter } from '../../lib/runtime/result.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { findView, parseViewName, viewName } from '../../lib/runtime/view.ts';
import { cover, coverFor, readTerms, type Terms, writeCover } from './cover.ts';
import { BAD_VALUE, keepTimeText } from './keep-time.ts';
import { hasOldLock, isForTrash } from './names.ts';
import { PLACEHOLDER_IN_THE_WAY } from './requests.ts';
import { offer, RESTORE_REFUSED } from './restore.ts';
import { isAtRest, settle } from './volume.ts';
import { TRASH_BY_CLAIM } from './watches.ts';

/** An annotation on a held PV: the UID of the last claim that named it and was deleted. */
const WITHDRAWN = 'stowage.dev/withdrawn';
/** How long the controller leaves a claim to the command that made it. */
const COMMANDS_TURN = 10 * SECOND;

async function putInTrash(scope: Scope, claim: Claim, pv: PersistentVolume, terms: Terms): Promise<boolean> {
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
  const annotations = { [COVER]: coverFor(pv, claim, terms), [MIGRATING]: hasOldLock(pv) ? '' : undefined };
  if (!(await placeHold(scope.kube, pv, hold, annotations))) return false;
  const message = `Its volume is kept for ${keepTimeText(keepMs)}. To get it back: stowage trash restore ${pv.metadata.name}`;
  await scope.recorder.normal('MovedToTrash', message);
  return true;
}

/**
 * Lets a deleted claim go once its volume is held. That waits for the claim's other finalizers, since a pod may use it
 * for as long as it has one. `named` is the PV that it names.
 */
async function letGo(scope: Scope, claim: Claim, named: PersistentVolume | undefined): Promise<Result> {
  const { kube } = scope;
  if (!hasFinalizer(claim, TRASH_FINALIZER) || claim.metadata.finalizers?.length !== 1) return done;
  if (named?.spec.claimRef?.uid === claim.metadata.uid) {
    const terms = await readTerms(scope, claim, named);
    if (terms.ms === 0 || !isForTrash(named)) await writeCover(kube, named, claim, terms);
    else if (!(await putInTrash(scope, claim, named, terms))) return PLACEHOLDER_IN_THE_WAY;
  } else if (named && isHeld(named)) {
    // A worker that is about to give it the PV now meets a conflict, or this write does.
    await kube.patch(persistentVolumes, named, { metadata: { annotations: { [WITHDRAWN]: claim.metadata.uid } } });
  }
  const unguarded = await kube.update(claims, claim, (live) => removingAnnotation(live, GUARDED));
  if (unguarded) await kube.update(claims, unguarded, (live) => removingFinalizer(live, TRASH_FINALIZER));
  return done;
}

/** A workload that was synced again would otherwise start on an empty disk, in silence. */
async function announceNameInTrash({ request, recorder }: Scope, { metadata, spec }: Claim): Promise<void> {
  const { name } = metadata;
  const volumes = (findView(request.views, TRASH_BY_CLAIM.name, viewName(metadata))?.names ?? [])
    .map((each) => parseViewName(each).name)
    .filter((each) => each !== spec.volumeName);
  if (volumes.length === 0 || metadata.annotations?.[RESTORED_FROM] !== undefined) return;
  const message =
    `The volume of an earlier claim ${name} is in the trash: ${listNames(volumes)}. ` +
    `To put it in this one's place: stowage trash restore ${volumes.length > 1 ? 'PV' : volumes[0]} --replace`;
  await recorder.warning('NameInTrash', message, { single: true });
}

async function restore(scope: Scope, claim: Claim, name: string): Promise<Result> {
  const outcome = await settle(scope, name);
  if (!isAtRest(outcome)) return outcome;
  await offer(scope, outcome, claim);
  return done;
}

/** The command takes the same steps, and two writers would only undo each other's reads. It may have died, though. */
function timeLeftToCommand(claim: Claim, now: number): number {
  const { annotations, creationTimestamp = '' } = claim.metadata;
  if (annotations?.[RESTORING] === undefined || isTerminating(claim)) return 0;
  return Date.parse(creationTimestamp) + COMMANDS_TURN - now;
}

const isGoing = (pv: PersistentVolume | undefined): boolean =>
  !pv || (pv.status?.phase === 'Released' && !isRetained(pv));

export async function reconcileClaim(scope: Scope): Promise<Result> {
  const { kube, request, recorder } = scope;
  const claim = request.namespace === TRASH_NAMESPACE ? undefined : await kube.get(claims, request);
  if (!claim) return done;
  const left = timeLeftToCommand(claim, scope.clock.now());
  if (left > 0) return requeueAfter(left, 'the command that made it is giving it its PV');
  const { volumeName = '' } = claim.spec;
  const named = await kube.get(persistentVolumes, { name: volumeName });
  if (isTerminating(claim)) return letGo(scope, claim, named);
  if (named && isHeld(named)) return restore(scope, claim, volumeName);

  const own = named?.spec.claimRef?.uid === claim.metadata.uid ? named : undefined;
  const terms = await readTerms(scope, claim, own);
  for (const problem of terms.problems) await recorder.warning(BAD_VALUE, problem, { single: true });
  await cover(scope, claim, own, terms);
  await announceNameInTrash(scope, claim);
  if (volumeName && terms.ms > 0 && claim.status?.phase === 'Pending' && isGoing(named)) {
    const message = `The PV ${volumeName} is not in the trash. If it was, it has expired`;
    await recorder.warning(RESTORE_REFUSED, message, { single: true });
  }
  return done;
}
