import { provisionerOf } from '../../../lib/backends/ownership.ts';
import type { ClusterSettings } from '../../../lib/config/schema.ts';
import { isMarkedToKeep } from '../../../lib/hold/keep-mark.ts';
import { hasFinalizer } from '../../../lib/kube/finalizers.ts';
import { isTerminating, type PersistentVolume } from '../../../lib/kube/objects.ts';
import { VOLUME_FINALIZER } from '../../../lib/volumes/identity.ts';

/**
 * What a PV's reclaim policy calls for. `unclaimed`: it is being deleted, but Kubernetes will never release it, as it
 * has no claim.
 */
export type ReclaimStep = 'add-finalizer' | 'remove-finalizer' | 'delete' | 'unclaimed';

export function reclaimStep(pv: PersistentVolume, { drivers }: ClusterSettings): ReclaimStep | undefined {
  if (!drivers.has(provisionerOf(pv) ?? '')) return undefined;
  const guarded = hasFinalizer(pv, VOLUME_FINALIZER);
  const phase = pv.status?.phase;
  if (pv.spec.persistentVolumeReclaimPolicy !== 'Delete') return guarded ? 'remove-finalizer' : undefined;
  if (!guarded) {
    // The finalizer comes before the first call, or a PV that is removed while the driver fails would leak its volume.
    return !isTerminating(pv) && (phase === 'Bound' || phase === 'Released') ? 'add-finalizer' : undefined;
  }
  if (phase === 'Released') return 'delete';
  return isTerminating(pv) && !pv.spec.claimRef?.uid ? 'unclaimed' : undefined;
}

/**
 * Each PV has a lease of its own. So that calls for one volume do not overlap, its PVs are deleted in an order: those
 * without the keep-volume annotation first, and otherwise by UID. Returns one of `others` that goes before `pv`, if
 * there is one.
 */
export function deletedBefore(
  pv: PersistentVolume,
  others: PersistentVolume[],
  settings: ClusterSettings,
): PersistentVolume | undefined {
  const rank = (each: PersistentVolume): string => `${Number(isMarkedToKeep(each))}/${each.metadata.uid}`;
  return others.find((other) => reclaimStep(other, settings) !== undefined && rank(other) < rank(pv));
}
