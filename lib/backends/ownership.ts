import { EBS_DRIVER, NATIVE_EBS } from '../config/driver.ts';
import type { PersistentVolume } from '../kube/objects.ts';
import { IN_TREE_EBS, MIGRATED_TO } from './migration.ts';

export const PROVISIONED_BY = 'pv.kubernetes.io/provisioned-by';
/** The volume attribute by which a provisioner marks the PVs that it makes. */
export const PROVISIONER_IDENTITY = 'storage.kubernetes.io/csiProvisionerIdentity';

/** The CSI driver that attaches and mounts what a provisioner makes. */
export function nodeDriverOf(provisioner: string): string {
  return provisioner === NATIVE_EBS ? EBS_DRIVER : provisioner;
}

/** As for csi-provisioner, an in-tree volume that was made by hand has no provisioner. */
function inTreeProvisionerOf(annotations: Record<string, string> = {}): string | undefined {
  const provisioner = annotations[PROVISIONED_BY];
  if (provisioner === NATIVE_EBS) return NATIVE_EBS;
  const migrated = provisioner === IN_TREE_EBS || provisioner === EBS_DRIVER || annotations[MIGRATED_TO] === EBS_DRIVER;
  return migrated ? EBS_DRIVER : undefined;
}

/** The provisioner that may delete a PV's volume. */
export function provisionerOf({ metadata, spec }: PersistentVolume): string | undefined {
  if (spec.awsElasticBlockStore) return inTreeProvisionerOf(metadata.annotations);
  if (!spec.csi) return undefined;
  const provisioner = metadata.annotations?.[PROVISIONED_BY] ?? spec.csi.driver;
  return nodeDriverOf(provisioner) === spec.csi.driver ? provisioner : metadata.annotations?.[MIGRATED_TO];
}

/** The configured driver that modifies and expands a PV's volume. Native EBS takes only the PVs that name it. */
export function resizerOf(pv: PersistentVolume, drivers: ReadonlyMap<string, unknown>): string | undefined {
  const attacher = pv.spec.awsElasticBlockStore ? EBS_DRIVER : pv.spec.csi?.driver;
  const candidates = [provisionerOf(pv) === NATIVE_EBS ? NATIVE_EBS : undefined, attacher];
  return candidates.find((driver) => driver !== undefined && drivers.has(driver));
}

/** Whether a VolumeAttributesClass with this `driverName` is meant for a provisioner's volumes. */
export function classFits(provisioner: string, driverName: string): boolean {
  return driverName === provisioner || driverName === nodeDriverOf(provisioner);
}
