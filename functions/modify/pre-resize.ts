import { resizerOf } from '../../lib/backends/ownership.ts';
import type { Claim, PersistentVolume } from '../../lib/kube/objects.ts';
import { parseBytes } from '../../lib/kube/quantity.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import type { Scope } from '../../lib/runtime/scope.ts';

/**
 * On a PV, the size of a file system that has yet to follow its volume. Kubernetes gives a claim that binds to the PV
 * this capacity, so the expansion outlives the claim that began it.
 */
export const PRE_RESIZE_CAPACITY = 'volume.alpha.kubernetes.io/pre-resize-capacity';

export const preResizeCapacityOf = ({ metadata }: PersistentVolume): string | undefined =>
  metadata.annotations?.[PRE_RESIZE_CAPACITY];

export const capacityOf = ({ spec }: PersistentVolume): bigint => parseBytes(spec.capacity?.storage ?? 0);

/** Whether an earlier expansion still waits for the node. Only a claim's status can show that it has ended. */
export function fileSystemLags(pv: PersistentVolume, claim: Claim | undefined): boolean {
  return preResizeCapacityOf(pv) !== undefined && parseBytes(claim?.status?.capacity?.storage ?? 0) < capacityOf(pv);
}

/** The most that the file system is known to hold, before the PV is given a new capacity. */
export function fileSystemSize(pv: PersistentVolume, claim: Claim | undefined): string | undefined {
  return claim?.status?.capacity?.storage ?? preResizeCapacityOf(pv) ?? pv.spec.capacity?.storage;
}

/** Removes the annotation once the node has followed. The patch conflicts if the PV has grown again meanwhile. */
export async function clearPreResizeCapacity({ kube, settings, gate }: Scope, pv: PersistentVolume): Promise<void> {
  const driver = resizerOf(pv, settings.drivers);
  if (!driver || !pv.spec.claimRef?.uid || preResizeCapacityOf(pv) === undefined || !(await gate(driver)).isLeader)
    return;
  const claim = await kube.get(claims, { name: '', ...pv.spec.claimRef });
  await kube.update(persistentVolumes, pv, (live) =>
    live.spec.claimRef?.uid !== claim?.metadata.uid || fileSystemLags(live, claim)
      ? undefined
      : { metadata: { annotations: { [PRE_RESIZE_CAPACITY]: null } } },
  );
}
