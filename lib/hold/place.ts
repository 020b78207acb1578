import type { Kube } from '../kube/client.ts';
import { ignoreNotFound, isAlreadyExists } from '../kube/errors.ts';
import type { Claim, KubeObject, PersistentVolume } from '../kube/objects.ts';
import { isTerminating } from '../kube/objects.ts';
import { claims, persistentVolumes } from '../kube/resources.ts';
import type { RbacRule } from '../runtime/permissions.ts';
import { endsHoldOf, HOLD_ENDED, TRASH_NAMESPACE } from './names.ts';
import {
  type Annotations,
  givenTo,
  type Hold,
  holdOf,
  marksOf,
  placeholderFor,
  placeholderName,
} from './placeholder.ts';

export const MAKING_PLACEHOLDERS: RbacRule = {
  resource: claims,
  namespace: TRASH_NAMESPACE,
  verbs: ['create', 'delete'],
};

/** No PV is ever given to a spent placeholder. */
export const isSpent = (placeholder: KubeObject, pv: PersistentVolume | undefined): boolean =>
  isTerminating(placeholder) || endsHoldOf(placeholder, placeholder) || Boolean(pv && endsHoldOf(pv, placeholder));

/**
 * Deletes a placeholder that `pv` is not given to. The PV is marked first: a worker that is about to give it to this
 * placeholder then meets a conflict, or this write does.
 */
export async function removePlaceholder(
  kube: Kube,
  placeholder: Claim,
  pv: PersistentVolume | undefined,
): Promise<void> {
  if (isTerminating(placeholder)) return;
  const mark = { metadata: { annotations: { [HOLD_ENDED]: placeholder.metadata.uid } } };
  if (pv && !endsHoldOf(pv, placeholder)) await kube.patch(persistentVolumes, pv, mark).catch(ignoreNotFound);
  if (await kube.patch(claims, placeholder, mark).catch(ignoreNotFound)) await kube.delete(claims, placeholder);
}

/**
 * Binds the PV, if it is still as it was read, to a placeholder. From then on Kubernetes itself keeps the volume.
 * Returns false while the placeholder of an earlier hold is in the way.
 */
export async function placeHold(
  kube: Kube,
  pv: PersistentVolume,
  hold: Hold,
  annotations: Annotations = {},
): Promise<boolean> {
  const placeholder = await kube.create(claims, placeholderFor(pv, hold)).catch((error: unknown) => {
    if (!isAlreadyExists(error)) throw error;
    return kube.get(claims, placeholderName(pv.metadata.name));
  });
  if (!placeholder) return false;
  const stored = isSpent(placeholder, pv) ? undefined : holdOf(placeholder);
  if (stored?.claim.metadata.uid !== hold.claim.metadata.uid || stored.reason !== hold.reason) {
    await removePlaceholder(kube, placeholder, pv);
    return false;
  }
  await kube.patch(persistentVolumes, pv, givenTo(placeholder.metadata, { ...marksOf(pv, stored), ...annotations }));
  return true;
}
