import { HELD_FOR, HOLD_ENDED, SAVED_PV } from '../../../lib/hold/names.ts';
import { bindingTo, holdAnnotations, holdOf, isHoldEnded, placeholderName } from '../../../lib/hold/placeholder.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { ignoreAlreadyExists, ignoreNotFound } from '../../../lib/kube/errors.ts';
import { addingFinalizer, hasFinalizer } from '../../../lib/kube/finalizers.ts';
import { type Claim, type Draft, isTerminating, type PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { VOLUME_FINALIZER } from '../../../lib/volumes/identity.ts';
import { truncateMap } from '../claim/policy.ts';
import { NO_UID, UNCONFIRMED } from '../names.ts';

/** Only the provisioner's finalizer is saved. Without that one, the PV could be deleted and leak its volume. */
export function serializePv({ metadata, spec }: Draft<PersistentVolume>): string {
  const { name, labels, annotations } = metadata;
  const finalizers = metadata.finalizers?.filter((each) => each === VOLUME_FINALIZER);
  return JSON.stringify({
    metadata: { name, labels: truncateMap(labels), annotations: truncateMap(annotations), finalizers },
    spec,
  });
}

export const savedTextOn = (placeholder?: Claim): string | undefined => placeholder?.metadata.annotations?.[SAVED_PV];

function savedPvOf(placeholder: Claim): Draft<PersistentVolume> | undefined {
  const text = savedTextOn(placeholder);
  return text === undefined ? undefined : JSON.parse(text);
}

/** The saved PV, unless the hold has ended. */
export const pvToRecreate = (placeholder: Claim): Draft<PersistentVolume> | undefined =>
  isHoldEnded(placeholder) ? undefined : savedPvOf(placeholder);

/** The second patch fails if the PV has changed since it was saved, so a user's new reclaim policy is not lost. */
export async function saveAndRemovePv(kube: Kube, placeholder: Claim, pv: PersistentVolume): Promise<void> {
  await kube.patch(claims, placeholder, { metadata: { annotations: { [SAVED_PV]: serializePv(pv) } } });
  const metadata = { finalizers: null, annotations: { [HOLD_ENDED]: placeholder.metadata.uid } };
  await kube.patch(persistentVolumes, pv, { metadata }).catch(ignoreNotFound);
}

/**
 * The new PV names its placeholder without a UID, so Kubernetes never calls it Released. If a stalled worker creates it
 * long after the hold has ended, no provisioner deletes the volume because of it.
 */
export async function recreatePv(kube: Kube, { metadata, spec }: Draft<PersistentVolume>): Promise<void> {
  const draft = {
    metadata: { ...metadata, finalizers: undefined, annotations: { ...metadata.annotations, [UNCONFIRMED]: '' } },
    spec: { ...spec, claimRef: placeholderName(metadata.name) },
  };
  await kube.create(persistentVolumes, draft).catch(ignoreAlreadyExists);
}

/** Completes a PV that was created again or came from a backup: the placeholder's UID, annotations and finalizer. */
export async function bindToPlaceholder(kube: Kube, placeholder: Claim, pv: PersistentVolume): Promise<void> {
  const marks = pv.metadata.annotations?.[HELD_FOR] ? {} : holdAnnotations(pv, holdOf(placeholder));
  const { metadata, spec } = bindingTo(placeholder.metadata, { ...marks, [UNCONFIRMED]: null });
  // The API server refuses a new finalizer on an object that is being deleted.
  const hadFinalizer = hasFinalizer(savedPvOf(placeholder) ?? {}, VOLUME_FINALIZER) && !isTerminating(pv);
  const finalizers = hadFinalizer ? addingFinalizer(pv, VOLUME_FINALIZER)?.metadata : undefined;
  await kube.patch(persistentVolumes, pv, { metadata: { ...metadata, ...finalizers }, spec });
}

/** Deletes a PV that a stalled worker created after its hold ended. The patch fails if it has been confirmed since. */
export async function deleteLatePv(kube: Kube, pv: PersistentVolume): Promise<void> {
  await kube.patch(persistentVolumes, pv, { metadata: { annotations: { [HOLD_ENDED]: NO_UID } } });
  await kube.delete(persistentVolumes, pv);
}
