import { SECOND } from '../../../lib/clock.ts';
import { isHeld, isRetained, TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { type Claim, isTerminating, type PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import { done, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import { findView, parseViewName, viewName } from '../../../lib/runtime/view.ts';
import { isBoundHold, repairHold } from '../hold/reconcile.ts';
import { RESTORED_FROM, RESTORING, trashCommand } from '../names.ts';
import { isBeingRestored, markRestored, RESTORE_REFUSED, tryRestore } from '../restore/bind.ts';
import { TRASH_BY_CLAIM } from '../watches.ts';
import { finalizeClaim } from './finalize.ts';
import { INVALID_KEEP_DELETED } from './keep-time.ts';
import { applyTrashPolicy, resolveKeepTime } from './policy.ts';

/** How long the controller leaves a claim alone after `stowage trash restore` has created it. */
const COMMAND_GRACE = 10 * SECOND;

/** Without this warning, a workload that is deployed again would start on an empty volume and nobody would notice. */
async function warnIfNameInTrash({ request, recorder }: Scope, { metadata, spec }: Claim): Promise<void> {
  const { namespace, name } = metadata;
  const volumes = (findView(request.views, TRASH_BY_CLAIM.name, viewName(metadata))?.names ?? [])
    .map((each) => parseViewName(each).name)
    .filter((each) => each !== spec.volumeName);
  if (volumes.length === 0 || metadata.annotations?.[RESTORED_FROM] !== undefined) return;
  const message =
    `The volume of an earlier claim ${name} is in the trash: ${listNames(volumes)}. ` +
    `To put it in this one's place: ${trashCommand('restore', volumes.length > 1 ? 'PV' : volumes.join(), namespace)} --replace`;
  await recorder.warning('NameInTrash', message, { single: true });
}

/** The command's writes and the controller's would conflict. The wait is limited, since the command may die. */
function timeLeftToCommand(claim: Claim, now: number): number {
  const { annotations, creationTimestamp = '' } = claim.metadata;
  if (annotations?.[RESTORING] === undefined || isTerminating(claim)) return 0;
  return Date.parse(creationTimestamp) + COMMAND_GRACE - now;
}

const isGoneOrBeingDeleted = (pv: PersistentVolume | undefined): boolean =>
  !pv || (pv.status?.phase === 'Released' && !isRetained(pv));

async function restore(scope: Scope, claim: Claim, pvName: string): Promise<Result> {
  const outcome = await repairHold(scope, pvName);
  if (!isBoundHold(outcome)) return outcome;
  await tryRestore(scope, outcome, claim);
  return done;
}

/** A deleted claim goes to the trash, one that names a held PV is restored, and any other gets its keep time. */
export async function reconcileClaim(scope: Scope): Promise<Result> {
  const { kube, request, recorder } = scope;
  const claim = request.namespace === TRASH_NAMESPACE ? undefined : await kube.get(claims, request);
  if (!claim) return done;
  const left = timeLeftToCommand(claim, scope.clock.now());
  if (left > 0) return requeueAfter(left, 'the command that made it is giving it its PV');
  const { volumeName = '' } = claim.spec;
  const named = await kube.get(persistentVolumes, { name: volumeName });
  if (isTerminating(claim)) return finalizeClaim(scope, claim, named);
  if (named && isHeld(named)) return restore(scope, claim, volumeName);

  const bound = named?.spec.claimRef?.uid === claim.metadata.uid ? named : undefined;
  // The worker or command that bound the PV to this claim may have died before it annotated the claim.
  if (bound && isBeingRestored(claim)) return markRestored(kube, claim).then(() => requeueAfter(0, 'it has its PV'));
  const keepTime = await resolveKeepTime(scope, claim, bound);
  for (const problem of keepTime.problems) await recorder.warning(INVALID_KEEP_DELETED, problem, { single: true });
  await applyTrashPolicy(scope, claim, bound, keepTime);
  await warnIfNameInTrash(scope, claim);
  if (volumeName && keepTime.ms > 0 && claim.status?.phase === 'Pending' && isGoneOrBeingDeleted(named)) {
    const message = `The PV ${volumeName} is not in the trash. If it was, it has expired`;
    await recorder.warning(RESTORE_REFUSED, message, { single: true });
  }
  return done;
}
