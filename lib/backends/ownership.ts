import { currentDriverName, EBS_DRIVER, RETIRED_EBS } from '../config/driver.ts';
import type { Draft, PersistentVolume } from '../kube/objects.ts';
import { IN_TREE_EBS, MIGRATED_TO } from './migration.ts';

export const PROVISIONED_BY = 'pv.kubernetes.io/provisioned-by';
/** The volume attribute by which a provisioner marks the PVs that it makes. */
export const PROVISIONER_IDENTITY = 'storage.kubernetes.io/csiProvisionerIdentity';

/** Whether a PV names the provisioner `ebs.stowage.dev`, which no sidecar serves. */
export const hasRetiredName = ({ metadata }: Pick<Draft<PersistentVolume>, 'metadata'>): boolean =>
  metadata.annotations?.[PROVISIONED_BY] === RETIRED_EBS;

/** As for csi-provisioner, an in-tree volume that was made by hand has no provisioner. */
function inTreeProvisionerOf(annotations: Record<string, string> = {}): string | undefined {
  const provisioner = currentDriverName(annotations[PROVISIONED_BY] ?? '');
  const migrated = provisioner === IN_TREE_EBS || provisioner === EBS_DRIVER || annotations[MIGRATED_TO] === EBS_DRIVER;
  return migrated ? EBS_DRIVER : undefined;
}

/** The provisioner that may delete a PV's volume. */
export function provisionerOf({ metadata, spec }: PersistentVolume): string | undefined {
  if (spec.awsElasticBlockStore) return inTreeProvisionerOf(metadata.annotations);
  if (!spec.csi) return undefined;
  const provisioner = currentDriverName(metadata.annotations?.[PROVISIONED_BY] ?? spec.csi.driver);
  return provisioner === spec.csi.driver ? provisioner : metadata.annotations?.[MIGRATED_TO];
}

/** The configured driver that modifies and expands a PV's volume. */
export function resizerOf(pv: PersistentVolume, drivers: ReadonlyMap<string, unknown>): string | undefined {
  const driver = pv.spec.awsElasticBlockStore ? EBS_DRIVER : pv.spec.csi?.driver;
  return driver !== undefined && drivers.has(driver) ? driver : undefined;
}

/**
 * Whether a VolumeAttributesClass with this `driverName` is meant for a driver's volumes. A class that is in use cannot
 * be replaced, so the former name `ebs.stowage.dev` still fits.
 */
export const classFits = (driver: string, driverName: string): boolean => currentDriverName(driverName) === driver;
