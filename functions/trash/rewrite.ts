import { HELD_FOR, HOLD_ENDED, NO_UID, SAVED_PV } from '../../lib/hold/names.ts';
import { givenTo, holdOf, marksOf, placeholderName } from '../../lib/hold/placeholder.ts';
import { fitting } from '../../lib/hold/saved-claim.ts';
import type { Kube } from '../../lib/kube/client.ts';
import { ignoreNotFound, isAlreadyExists } from '../../lib/kube/errors.ts';
import type { Claim, Draft, PersistentVolume } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { UNCONFIRMED } from './names.ts';

export const savedVolumeText = ({ metadata: { name, labels, annotations }, spec }: Draft<PersistentVolume>): string =>
  JSON.stringify({ metadata: { name, labels: fitting(labels), annotations: fitting(annotations) }, spec });

export function savedVolumeOf({ metadata }: Claim): Draft<PersistentVolume> | undefined {
  const text = metadata.annotations?.[SAVED_PV];
  return text === undefined ? undefined : JSON.parse(text);
}

/** The PV goes only if it is still as it was saved, so a reclaim policy that a user has just set is not lost. */
export async function letVolumeGo(kube: Kube, placeholder: Claim, pv: PersistentVolume): Promise<void> {
  await kube.patch(claims, placeholder, { metadata: { annotations: { [SAVED_PV]: savedVolumeText(pv) } } });
  const metadata = { finalizers: null, annotations: { [HOLD_ENDED]: placeholder.metadata.uid } };
  await kube.patch(persistentVolumes, pv, { metadata }).catch(ignoreNotFound);
}

/**
 * The PV names its placeholder without a UID, so Kubernetes never calls it Released. A worker that stalled may write it
 * long after the hold has ended, and no provisioner then deletes the volume.
 */
export async function writeVolume(kube: Kube, { metadata, spec }: Draft<PersistentVolume>): Promise<void> {
  const draft = {
    metadata: { ...metadata, annotations: { ...metadata.annotations, [UNCONFIRMED]: '' } },
    spec: { ...spec, claimRef: placeholderName(metadata.name) },
  };
  await kube.create(persistentVolumes, draft).catch((error: unknown) => {
    if (!isAlreadyExists(error)) throw error;
  });
}

export async function pointVolume(kube: Kube, placeholder: Claim, pv: PersistentVolume): Promise<void> {
  const marks = pv.metadata.annotations?.[HELD_FOR] ? {} : marksOf(pv, holdOf(placeholder));
  await kube.patch(persistentVolumes, pv, givenTo(placeholder.metadata, { ...marks, [UNCONFIRMED]: null }));
}

export async function forgetSavedVolume(kube: Kube, placeholder: Claim): Promise<void> {
  await kube.patch(claims, placeholder, { metadata: { annotations: { [SAVED_PV]: null } } });
}

/** The patch fails if the PV has been confirmed since it was read. */
export async function undoRewrite(kube: Kube, pv: PersistentVolume): Promise<void> {
  await kube.patch(persistentVolumes, pv, { metadata: { annotations: { [HOLD_ENDED]: NO_UID } } });
  await kube.delete(persistentVolumes, pv);
}
