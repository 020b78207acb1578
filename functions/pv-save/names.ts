import { hash } from 'node:crypto';
import type { DriverSettings } from '../../lib/config/driver.ts';
import type { ClusterSettings } from '../../lib/config/schema.ts';
import { requestedProvisioner } from '../../lib/kube/claims.ts';
import type { Claim } from '../../lib/kube/objects.ts';

export const SELECTED_NODE = 'volume.kubernetes.io/selected-node';
export const ALPHA_SELECTED_NODE = 'volume.alpha.kubernetes.io/selected-node';
export const DELETION_SECRET = 'volume.kubernetes.io/provisioner-deletion-secret';

export function volumeName(claimUid: string, { volumeNamePrefix, volumeNameUuidLength }: DriverSettings): string {
  const id = volumeNameUuidLength ? claimUid.replaceAll('-', '').slice(0, volumeNameUuidLength) : claimUid;
  return `${volumeNamePrefix}-${id}`;
}

/**
 * The name under which the driver is asked. Each superseding request has its own, within the length that the settings
 * allow.
 */
export function requestName(claimUid: string, settings: DriverSettings, corrections = 0): string {
  if (corrections === 0) return volumeName(claimUid, settings);
  if (settings.volumeNameUuidLength) return volumeName(hash('sha256', `${claimUid}#${corrections}`), settings);
  return `${volumeName(claimUid, settings)}-${corrections + 1}`;
}

export const selectedNodeOf = ({ metadata: { annotations } }: Claim): string | undefined =>
  (annotations?.[SELECTED_NODE] ?? annotations?.[ALPHA_SELECTED_NODE]) || undefined;

/** Returns the requested provisioner if it is one of Stowage's drivers and the claim is still unbound. */
export function awaitedDriver(claim: Claim, { drivers }: ClusterSettings): string | undefined {
  const driver = requestedProvisioner(claim);
  return driver && drivers.has(driver) && !claim.spec.volumeName ? driver : undefined;
}

/** On a claim or a snapshot whose source finalizer Stowage added. Its value is new with each copy that begins. */
export const SOURCE_HOLD = 'stowage.dev/source-hold';

/**
 * On a StorageClass: no new provisioning may begin. The value says why. Provisioning reads the class under its lease,
 * so whoever sets this and then reads the ledger sees every volume that the class will ever make.
 */
export const CLOSED_CLASS = 'stowage.dev/closed';

/**
 * The kind of the task by which `stowage adopt` has pv-save run a check with its own role. Its name is the driver's.
 */
export const PROOF_KIND = 'StowageProof';

/** The name of the volume that such a check may make and delete. */
export const trialVolumeName = (uid: string): string => `stowage-trial-${uid}`;
