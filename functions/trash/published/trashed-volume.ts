import { type Hold, timeText } from '../../../lib/hold/placeholder.ts';
import type { SavedClaim } from '../../../lib/hold/saved-claim.ts';
import type { KubeObject, PersistentVolume } from '../../../lib/kube/objects.ts';
import { resource } from '../../../lib/kube/resources.ts';
import type { HeldVolume } from '../hold/observe.ts';

type VolumeSpec = PersistentVolume['spec'];

/** A volume in the trash, as the namespace that it came from may see it. It has its PV's name. */
export interface TrashedVolume extends KubeObject {
  status: { claim: SavedClaim; volume: VolumeSpec; deletedAt: string; expiresAt?: string; keepMs?: number };
}

export const trashedVolumes = resource<TrashedVolume>('stowage.dev/v1alpha1', 'TrashedVolume', 'trashedvolumes', {
  optional: true,
  namespaced: true,
});

/** A PV's source names the storage system and its Secrets, which are not a tenant's to see. */
const shownSpec = (spec: VolumeSpec): VolumeSpec => ({
  capacity: spec.capacity?.storage ? { storage: spec.capacity.storage } : undefined,
  accessModes: spec.accessModes,
  volumeMode: spec.volumeMode,
  storageClassName: spec.storageClassName,
  volumeAttributesClassName: spec.volumeAttributesClassName,
  persistentVolumeReclaimPolicy: spec.persistentVolumeReclaimPolicy,
});

export const expiryText = ({ expiresAt }: Hold): string | undefined =>
  expiresAt === undefined ? undefined : timeText(expiresAt);

export const statusFor = ({ pv, hold }: HeldVolume): TrashedVolume['status'] => ({
  claim: hold.claim,
  volume: shownSpec(pv.spec),
  deletedAt: timeText(hold.heldAt),
  expiresAt: expiryText(hold),
  keepMs: hold.keepMs,
});

export function heldVolumeFrom({ metadata: { name, namespace = '' }, status }: TrashedVolume): HeldVolume {
  const { claim, volume, deletedAt, expiresAt, keepMs } = status;
  return {
    pv: { metadata: { name }, spec: volume },
    hold: {
      reason: 'trash',
      // The object's own namespace wins, so that a forged status cannot send a restore into another namespace.
      claim: { ...claim, metadata: { ...claim.metadata, namespace } },
      heldAt: Date.parse(deletedAt),
      expiresAt: expiresAt === undefined ? undefined : Date.parse(expiresAt),
      keepMs,
    },
  };
}
