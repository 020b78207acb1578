import type { DriverSettings } from '../../lib/config/driver.ts';
import type { ClusterSettings } from '../../lib/config/schema.ts';
import type { Claim } from '../../lib/kube/objects.ts';

export const SELECTED_NODE = 'volume.kubernetes.io/selected-node';
export const DELETION_SECRET = 'volume.kubernetes.io/provisioner-deletion-secret';
export const VOLUME_FINALIZER = 'external-provisioner.volume.kubernetes.io/finalizer';

export function volumeName(claimUid: string, { volumeNamePrefix, volumeNameUuidLength }: DriverSettings): string {
  const id = volumeNameUuidLength ? claimUid.replaceAll('-', '').slice(0, volumeNameUuidLength) : claimUid;
  return `${volumeNamePrefix}-${id}`;
}

export const selectedNodeOf = (claim: Claim): string | undefined =>
  claim.metadata.annotations?.[SELECTED_NODE] || undefined;

/** The driver that Kubernetes has asked for a volume for this claim, if it is one of Stowage's. */
export function awaitedDriver({ metadata, spec }: Claim, { drivers }: ClusterSettings): string | undefined {
  const driver =
    metadata.annotations?.['volume.kubernetes.io/storage-provisioner'] ??
    metadata.annotations?.['volume.beta.kubernetes.io/storage-provisioner'];
  return driver && drivers.has(driver) && !spec.volumeName ? driver : undefined;
}
