import { handleOf } from '../backends/migration.ts';
import { EBS_DRIVER } from '../config/driver.ts';
import type { PersistentVolume } from '../kube/objects.ts';
import { type Identity, NFS_DRIVER, namingOf, nfsDirectory } from './naming.ts';

/** A provisioner's finalizer, which keeps a PV until its volume has been deleted. */
export const VOLUME_FINALIZER = 'external-provisioner.volume.kubernetes.io/finalizer';

type WithSpec = Pick<PersistentVolume, 'spec'>;

const keyOf = (driver: string, id: string): string => `${namingOf(driver).driver ?? driver}/${id}`;

/** Equal for two handles if the driver takes them for one volume. The ledger stores these keys, so they must not change. */
export const volumeKey = (driver: string, handle: string): string =>
  keyOf(driver, namingOf(driver).byHandle(handle)?.id ?? handle);

/** The CSI driver that manages a PV's volume. Empty if none does. */
export const driverOf = ({ spec }: WithSpec): string =>
  spec.awsElasticBlockStore ? EBS_DRIVER : (spec.csi?.driver ?? '');

/** DeleteVolume is given only the handle, so the PV's other fields count only if the handle names nothing. */
function identityOf(driver: string, pv: WithSpec): Identity {
  const { byHandle, byMount } = namingOf(driver);
  const handle = handleOf(pv) ?? '';
  return byHandle(handle) ?? { id: byMount?.(pv.spec)[0] ?? handle, deletable: false };
}

/** The volume that a PV leads to. */
export function volumeKeyOf(pv: WithSpec): string | undefined {
  const driver = driverOf(pv);
  return driver ? keyOf(driver, identityOf(driver, pv).id) : undefined;
}

/** Whether DeleteVolume would destroy anything, given this PV's handle. */
export function isDeletable(pv: WithSpec): boolean {
  const driver = driverOf(pv);
  return driver !== '' && identityOf(driver, pv).deletable;
}

/**
 * The keys of all volumes whose deletion would destroy a PV's data, with its own first. A PV may mount something other than
 * its handle names, and a directory goes with any that it is in.
 */
export function volumeKeysNeededBy(pv: WithSpec): string[] {
  const { nfs } = pv.spec;
  if (nfs) return nfsDirectory(nfs.server, nfs.path).map((id) => keyOf(NFS_DRIVER, id));
  const driver = driverOf(pv);
  if (!driver) return [];
  const ids = [identityOf(driver, pv).id, ...(namingOf(driver).byMount?.(pv.spec) ?? [])];
  return [...new Set(ids)].map((id) => keyOf(driver, id));
}
