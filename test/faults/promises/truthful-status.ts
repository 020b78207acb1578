import { attributesClasses, claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { parseBytes } from '../../../lib/quantity.ts';

/** A claim's status never says more than is true of its volume. */
export function truthfulStatus({ api, driver, settings }) {
  const parameters = new Map();
  /** Under `rollback: cancel`, the class that each claim went back to with no call. It vouches for nothing. */
  const cancelledTo = new Map();
  const cancels = [...settings.drivers.values()].some(({ rollback }) => rollback === 'cancel');
  api.watchers.push(({ plural, before, after }) => {
    if (plural === attributesClasses.plural && after) parameters.set(after.metadata.name, after.parameters);
    if (plural !== claims.plural || !before?.status.modifyVolumeStatus || !after || after.status.modifyVolumeStatus)
      return;
    const cancelled = cancels && before.status.modifyVolumeStatus.status === 'Infeasible';
    const current = after.status.currentVolumeAttributesClassName;
    if (cancelled) cancelledTo.set(after.metadata.uid, current);
    else if (before.status.modifyVolumeStatus.status === 'InProgress') cancelledTo.delete(after.metadata.uid);
  });

  function* falsehoods({ metadata, status }, volume) {
    if (parseBytes(status.capacity.storage) > volume.bytes) {
      yield `status: ${metadata.name} claims ${status.capacity.storage}, and its volume has ${volume.bytes} bytes`;
    }
    const current = status.currentVolumeAttributesClassName;
    if (!current || status.modifyVolumeStatus || cancelledTo.get(metadata.uid) === current) return;
    for (const [key, value] of Object.entries(parameters.get(current) ?? {})) {
      const actual = volume.attributes[key];
      if (actual !== value) yield `status: ${metadata.name} claims ${current} (${key}=${value}), and has ${actual}`;
    }
  }

  return {
    *broken() {
      for (const claim of api.all(claims).filter(({ status }) => status.phase === 'Bound')) {
        const handle = api.find(persistentVolumes, { name: claim.spec.volumeName })?.spec.csi?.volumeHandle;
        if (driver.volumes.has(handle)) yield* falsehoods(claim, driver.volumes.get(handle));
        else if (handle) yield `status: ${claim.metadata.name} is Bound to the deleted ${handle}`;
      }
    },
  };
}
