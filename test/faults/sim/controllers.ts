import { claims, persistentVolumes, secrets, storageClasses } from '../../../lib/kube/resources.ts';
import type { ApiServer } from './api-server.ts';

const actor = 'kubernetes';
const PROVISIONER = 'volume.kubernetes.io/storage-provisioner';

function askForVolume(api: ApiServer, claim) {
  const storageClass = api.find(storageClasses, { name: claim.spec.storageClassName });
  if (!storageClass || claim.spec.volumeName) return;
  api.patch(claims, claim, { metadata: { annotations: { [PROVISIONER]: storageClass.provisioner } } }, { actor });
}

/** The next of the binder's writes for one PV. Each is a step of its own, as it is in a cluster. */
function bindOrRelease(api: ApiServer, volume) {
  const { claimRef, accessModes, capacity, volumeAttributesClassName } = volume.spec;
  const claim = claimRef && api.find(claims, claimRef);
  const enter = (phase) => api.patch(persistentVolumes, volume, { status: { phase } }, { actor, status: true });
  if (!claimRef?.uid) return enter('Available');
  if (!claim || (claim.spec.volumeName ?? volume.metadata.name) !== volume.metadata.name) return enter('Released');
  if (volume.status.phase !== 'Bound') return volume.metadata.deletionTimestamp ? undefined : enter('Bound');
  if (!claim.spec.volumeName)
    return api.patch(claims, claim, { spec: { volumeName: volume.metadata.name } }, { actor });
  if (claim.status.phase !== 'Pending') return undefined;
  const status = { phase: 'Bound', accessModes, capacity, currentVolumeAttributesClassName: volumeAttributesClassName };
  return api.patch(claims, claim, { status }, { actor, status: true });
}

/** Kubernetes' binder, for dynamically provisioned volumes. `later` decides how far it lags. */
export function startBinder(api: ApiServer, later: (run: () => void) => void) {
  let due = false;
  const sync = () => {
    due = false;
    for (const claim of api.all(claims)) askForVolume(api, claim);
    for (const volume of api.all(persistentVolumes)) bindOrRelease(api, volume);
  };
  api.watchers.push(({ plural }) => {
    if (due || ![claims, persistentVolumes, storageClasses].some((resource) => resource.plural === plural)) return;
    due = true;
    later(sync);
  });
}

/** Background deletion of Secrets and StorageClasses whose owners have all gone. */
export function startGarbageCollector(api: ApiServer, later: (run: () => void) => void) {
  const gone = new Set<string>();
  const orphaned = ({ metadata }) => metadata.ownerReferences?.every(({ uid }) => gone.has(uid));
  const collect = () => {
    for (const resource of [secrets, storageClasses]) {
      for (const object of api.all(resource).filter(orphaned)) api.delete(resource, object, { actor });
    }
  };
  api.watchers.push(({ before, after }) => {
    if (!after) gone.add(before.metadata.uid);
    if (!after || orphaned(after)) later(collect);
  });
}
