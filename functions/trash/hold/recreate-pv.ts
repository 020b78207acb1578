import { HELD_FOR, HOLD_ENDED, SAVED_PV } from '../../../lib/hold/names.ts';
import { bindingTo, holdAnnotations, holdOf, placeholderName } from '../../../lib/hold/placeholder.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { ignoreNotFound, isAlreadyExists } from '../../../lib/kube/errors.ts';
import { addingFinalizer, hasFinalizer } from '../../../lib/kube/finalizers.ts';
import type { Claim, Draft, PersistentVolume } from '../../../lib/kube/objects.ts';
import { isTerminating } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { VOLUME_FINALIZER } from '../../../lib/volumes/identity.ts';
import { truncateMap } from '../claim/policy.ts';
import { NO_UID, UNCONFIRMED } from '../names.ts';

/** Of its finalizers only the provisioner's is saved. Without it, the PV could be deleted and leave its volume behind. */
export function serializePv({ metadata, spec }: Draft<PersistentVolume>): string {
  const { name, labels, annotations } = metadata;
  const finalizers = metadata.finalizers?.filter((each) => each === VOLUME_FINALIZER);
  return JSON.stringify({
    metadata: { name, labels: truncateMap(labels), annotations: truncateMap(annotations), finalizers },
    spec,
  });
}

export function savedPvOf({ metadata }: Claim): Draft<PersistentVolume> | undefined {
  const text = metadata.annotations?.[SAVED_PV];
  return text === undefined ? undefined : JSON.parse(text);
}

/** The PV goes only if it is still as it was saved, so a reclaim policy that a user has just set is not lost. */
export async function letVolumeGo(kube: Kube, placeholder: Claim, pv: PersistentVolume): Promise<void> {
  await kube.patch(claims, placeholder, { metadata: { annotations: { [SAVED_PV]: serializePv(pv) } } });
  const metadata = { finalizers: null, annotations: { [HOLD_ENDED]: placeholder.metadata.uid } };
  await kube.patch(persistentVolumes, pv, { metadata }).catch(ignoreNotFound);
}

/**
 * The PV names its placeholder without a UID, so Kubernetes never calls it Released. A worker that stalled may write it
 * long after the hold has ended, and no provisioner then deletes the volume.
 */
export async function recreatePv(kube: Kube, { metadata, spec }: Draft<PersistentVolume>): Promise<void> {
  const draft = {
    metadata: { ...metadata, finalizers: undefined, annotations: { ...metadata.annotations, [UNCONFIRMED]: '' } },
    spec: { ...spec, claimRef: placeholderName(metadata.name) },
  };
  await kube.create(persistentVolumes, draft).catch((error: unknown) => {
    if (!isAlreadyExists(error)) throw error;
  });
}

export async function pointVolume(kube: Kube, placeholder: Claim, pv: PersistentVolume): Promise<void> {
  const marks = pv.metadata.annotations?.[HELD_FOR] ? {} : holdAnnotations(pv, holdOf(placeholder));
  const { metadata, spec } = bindingTo(placeholder.metadata, { ...marks, [UNCONFIRMED]: null });
  // A PV that is being deleted takes no new finalizer.
  const hadFinalizer = hasFinalizer(savedPvOf(placeholder) ?? {}, VOLUME_FINALIZER) && !isTerminating(pv);
  const finalizers = hadFinalizer ? addingFinalizer(pv, VOLUME_FINALIZER)?.metadata : undefined;
  await kube.patch(persistentVolumes, pv, { metadata: { ...metadata, ...finalizers }, spec });
}

export async function forgetSavedVolume(kube: Kube, placeholder: Claim): Promise<void> {
  await kube.patch(claims, placeholder, { metadata: { annotations: { [SAVED_PV]: null } } });
}

/** The patch fails if the PV has been confirmed since it was read. */
export async function undoRewrite(kube: Kube, pv: PersistentVolume): Promise<void> {
  await kube.patch(persistentVolumes, pv, { metadata: { annotations: { [HOLD_ENDED]: NO_UID } } });
  await kube.delete(persistentVolumes, pv);
}
