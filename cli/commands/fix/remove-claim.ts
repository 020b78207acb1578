import { loadTrashCommands, saveClaim, TRASH_FINALIZER } from '../../../functions/trash/api.ts';
import { span } from '../../../lib/commands/format.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { isRetained, trashedBy } from '../../../lib/hold/names.ts';
import { timeText } from '../../../lib/hold/placeholder.ts';
import { claimsNamedBy } from '../../../lib/kube/claims.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { ignoreNotFound, isConflict, isRefusal } from '../../../lib/kube/errors.ts';
import { type Claim, isTerminating, type PersistentVolume, type Pod } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes, pods, resourcePath } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import { pathOf } from '../audit/inventory.ts';
import type { ObjectRef, RemoveClaim } from '../audit/remedy.ts';
import { RETAINED_CLAIM, RETAINED_FOR, type RetainedClaim, retainedClaimOf, TRASHED_FOR } from './marks.ts';
import { type FixScope, type Job, Refusal, readUntil } from './scope.ts';
import { endRetention } from './undo.ts';

const TRIES = 5;

export const planRemoveClaim = ({ claim, pv, toTrash }: RemoveClaim): string[] =>
  toTrash
    ? [
        `Delete the claim ${pathOf(claim)}`,
        `Keep its volume in the trash, for ${span(TRASHED_FOR)} or the trash's own time if that is longer. Then it is deleted, with no snapshot`,
      ]
    : [
        `Set the PV ${pv} to Retain, and save the claim's manifest on it`,
        `Delete the claim ${pathOf(claim)}. Its volume stays, and no audit offers it for deletion for ${span(RETAINED_FOR)}`,
      ];

const claimsOfPod = (pod: Pod): { pod: string; claims: string[] } => ({
  pod: pod.metadata.name,
  claims: claimsNamedBy(pod).map(({ name }) => name),
});

/**
 * Lists the pods once more, just before the deletion. A pod can appear at any moment, and can never start once its
 * claim is deleted.
 */
async function refuseIfTaken(kube: Kube, { metadata }: Claim): Promise<void> {
  const all = await kube.listAs(pods, { namespace: metadata.namespace }, claimsOfPod);
  const users = all.filter((each) => each.claims.includes(metadata.name)).map(({ pod }) => pod);
  if (users.length > 0) throw new Refusal(`A pod has just taken it: ${listNames(users)}`);
}

async function readBound(kube: Kube, remedy: RemoveClaim): Promise<{ claim: Claim; pv: PersistentVolume }> {
  const [claim, pv] = await Promise.all([
    kube.get(claims, remedy.claim),
    kube.get(persistentVolumes, { name: remedy.pv }),
  ]);
  if (!claim) throw new Refusal('The claim has just been deleted');
  if (pv?.spec.claimRef?.uid !== claim.metadata.uid) throw new Refusal(`The PV ${remedy.pv} is no longer the claim's`);
  if (isTerminating(pv)) throw new Refusal(`The PV ${remedy.pv} is being deleted, and would go with the claim`);
  return { claim, pv };
}

/**
 * Sets the PV to Retain, and saves the claim on it. After an interrupted run the policy is Retain already, so the
 * policy that was recorded then is kept.
 */
function retain({ kube, clock }: FixScope, claim: Claim, pv: PersistentVolume): Promise<PersistentVolume> {
  const earlier = retainedClaimOf(pv);
  const record: RetainedClaim = {
    v: 1,
    claim: saveClaim(claim),
    reclaimPolicy:
      earlier?.claim.metadata.uid === claim.metadata.uid && isRetained(pv)
        ? earlier.reclaimPolicy
        : (pv.spec.persistentVolumeReclaimPolicy ?? 'Retain'),
    retainedAt: timeText(clock.now()),
  };
  return kube.patch(persistentVolumes, pv, {
    metadata: { annotations: { [RETAINED_CLAIM]: JSON.stringify(record) } },
    spec: { persistentVolumeReclaimPolicy: 'Retain' },
  });
}

/** Waits for the claim to go. The trash's step is taken here, so that this also works while Stowage is down. */
export async function awaitRemoval({ kube, clock, trash }: FixScope, known: ObjectRef): Promise<void> {
  const readFinalizers = async (): Promise<string[] | undefined> => {
    const claim = await kube.get(claims, known);
    if (trash && claim?.metadata.finalizers?.join() === TRASH_FINALIZER)
      await (await loadTrashCommands()).finishDeletion(trash, claim);
    return claim && (claim.metadata.finalizers ?? []);
  };
  const left = await readUntil(clock, readFinalizers, (finalizers) => !finalizers);
  if (left) throw new Error(`The claim is Terminating, held by ${listNames(left)}. Its volume will be kept`);
}

/** Deletes the claim only if it is still as it was read, which was before its PV was retained. See `endRetention`. */
async function retainAndDelete(scope: FixScope, remedy: RemoveClaim, triesLeft = TRIES): Promise<void> {
  const { kube } = scope;
  const { claim, pv } = await readBound(kube, remedy);
  const { uid, resourceVersion } = claim.metadata;
  let retained: PersistentVolume | undefined;
  try {
    retained = await retain(scope, claim, pv);
    await refuseIfTaken(kube, claim);
    const body = { preconditions: { uid, resourceVersion } };
    await kube.request({ method: 'DELETE', path: resourcePath(claims, claim.metadata), body }).catch(ignoreNotFound);
  } catch (error) {
    if (isConflict(error) && triesLeft > 1) return retainAndDelete(scope, remedy, triesLeft - 1);
    // After any other failure the claim may be gone. If this fails too, the PV stays retained, which is the safe side.
    if (retained && (error instanceof Refusal || isRefusal(error)))
      await endRetention(scope, retained, claim).catch(() => {});
    throw error;
  }
}

/** The volume is made safe first, so an interruption leaves either a claim as it was or a volume that is kept. */
export async function removeClaim(scope: FixScope, remedy: RemoveClaim, job: Job): Promise<string> {
  const { kube, trash, fixes } = scope;
  const { ensureTrashKeeps } = await loadTrashCommands();
  const { claim, pv } = await readBound(kube, remedy);
  await kube.delete(claims, claim, { dryRun: true });
  if (remedy.toTrash && trash && (await ensureTrashKeeps(trash, claim, TRASHED_FOR))) {
    await refuseIfTaken(kube, claim);
    await kube.delete(claims, claim);
  } else await retainAndDelete(scope, remedy);
  const undo = `To bring it back: ${fixes.stowage('fix', '--undo', job.name, '-n', remedy.claim.namespace)}`;
  await awaitRemoval(scope, remedy.claim).catch((cause: unknown) => {
    throw new Error(`${errorMessage(cause)}. ${undo}`, { cause });
  });
  const after = await kube.get(persistentVolumes, pv.metadata);
  return `${after && trashedBy(after) ? 'Its volume is in the trash' : `Its volume is retained, as the PV ${remedy.pv}`}. ${undo}`;
}
