import { parseBytes } from '../../../lib/kube/quantity.ts';
import { attributesClasses, claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { isPlaceholder } from './listed.ts';
import type { Wishes } from './wishes.ts';

/** A claim's status never says more than is true of its volume. */
export function truthfulStatus({ api, driver, settings }, wishes: Wishes) {
  /** By name, the parameters of every class that has had it. A status names a class, and cannot say which of them. */
  const versions = new Map();
  /** Under `rollback: cancel`, the class that each claim went back to with no call. It vouches for nothing. */
  const cancelledTo = new Map();
  const cancels = [...settings.drivers.values()].some(({ rollback }) => rollback === 'cancel');
  api.watchers.push(({ plural, before, after }) => {
    if (plural === attributesClasses.plural && !before)
      versions.set(after.metadata.name, [...(versions.get(after.metadata.name) ?? []), after.parameters]);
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
    const applied = (parameters) =>
      Object.entries(parameters).every(([key, value]) => volume.attributes[key] === value);
    if (versions.get(current)?.some(applied) === false) {
      yield `status: ${metadata.name} claims ${current}, and has ${JSON.stringify(volume.attributes)}`;
    }
  }

  return {
    *broken() {
      for (const claim of api.all(claims).filter((each) => each.status.phase === 'Bound' && !isPlaceholder(each))) {
        const pv = api.find(persistentVolumes, { name: claim.spec.volumeName });
        const handle = pv?.spec.csi?.volumeHandle;
        if (driver.volumes.has(handle)) yield* falsehoods(claim, driver.volumes.get(handle));
        // A restore can come too late for its volume. Whether the deletion was right is judged when it happens.
        else if (handle && !wishes.isRestored(pv))
          yield `status: ${claim.metadata.name} is Bound to the deleted ${handle}`;
      }
    },
  };
}
