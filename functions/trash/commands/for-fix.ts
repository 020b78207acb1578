// What `stowage fix` asks of the trash. Each takes the controller's own steps, so it also works while that is down.
import type { CommandScope } from '../../../lib/commands/hooks.ts';
import { ignoring } from '../../../lib/errors.ts';
import { EXPIRES, TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { timeText } from '../../../lib/hold/placeholder.ts';
import { isConflict } from '../../../lib/kube/errors.ts';
import { type Claim, isTerminating } from '../../../lib/kube/objects.ts';
import { claims, namespaces, persistentVolumes } from '../../../lib/kube/resources.ts';
import { finalizeClaim } from '../claim/finalize.ts';
import { keepAnnotationOf, keepTimeText } from '../claim/keep-time.ts';
import { applyTrashPolicy, resolveKeepTime } from '../claim/policy.ts';
import { isForTrash, KEEP_DELETED } from '../names.ts';
import { holdScopeOf } from './with-hold.ts';

const TRIES = 5;

/** The controller takes the same steps at the same time, so a conflict only means that it was quicker. */
const ignoreConflict = ignoring(isConflict);

/** Makes sure that the trash would keep the claim's volume for `atLeast` ms. False if the trash is not for this claim. */
export async function ensureTrashKeeps(scope: CommandScope, known: Claim, atLeast: number): Promise<boolean> {
  const { kube, clock } = scope;
  // An uninstall removes the namespace, and may leave the settings.
  const home = await kube.getShared(namespaces, { name: TRASH_NAMESPACE });
  if (!home || isTerminating(home)) return false;
  const attempt = async (): Promise<boolean> => {
    const claim = await kube.get(claims, known.metadata);
    const pv = claim && (await kube.get(persistentVolumes, { name: claim.spec.volumeName ?? '' }));
    if (!claim || !pv || !isForTrash(pv)) return false;
    // The keep time is written to the PV alone. An annotation on the claim would come back with a restore.
    const own = keepAnnotationOf(claim) ?? keepTimeText(atLeast);
    const annotations = { ...claim.metadata.annotations, [KEEP_DELETED]: own };
    const present = await resolveKeepTime(scope, claim, pv);
    const terms =
      present.ms > 0
        ? present
        : await resolveKeepTime(scope, { ...claim, metadata: { ...claim.metadata, annotations } }, pv);
    if (terms.ms === 0) return false;
    const expires = clock.now() + atLeast;
    const isLongEnough = terms.ms >= atLeast || Date.parse(pv.metadata.annotations?.[EXPIRES] ?? '') >= expires;
    const putOff = { metadata: { annotations: { [EXPIRES]: timeText(expires) } } };
    await applyTrashPolicy(scope, claim, isLongEnough ? pv : await kube.patch(persistentVolumes, pv, putOff), terms);
    return true;
  };
  for (let tries = 1; tries < TRIES; tries++) {
    const isKeptByTrash = await attempt().catch(ignoreConflict);
    if (isKeptByTrash !== undefined) return isKeptByTrash;
  }
  return attempt();
}

/** Moves the volume of a deleted claim to the trash, if only the trash's finalizer keeps the claim. */
export async function finishDeletion(scope: CommandScope, claim: Claim): Promise<void> {
  const pv = await scope.kube.get(persistentVolumes, { name: claim.spec.volumeName ?? '' });
  await finalizeClaim(holdScopeOf(scope), claim, pv).catch(ignoreConflict);
}

export async function restoreClaim(scope: CommandScope, pvName: string, namespace: string): Promise<void> {
  const { runTrash } = await import('./trash.ts');
  await runTrash(scope, ['restore', pvName], { namespace });
}
