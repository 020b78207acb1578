import * as z from 'zod';
import { isTerminating, type PersistentVolume } from '../../../lib/kube/objects.ts';
import type { VolumeRecord } from './record.ts';

export const lastStateSchema = z.object({
  retained: z.boolean(),
  released: z.boolean(),
  /** It was terminating or had no finalizer, so a single request could have removed it. */
  removable: z.boolean(),
});

/** What a PV's last state tells about its volume. */
export type LastState = z.infer<typeof lastStateSchema>;

export const lastStateOf = (pv: PersistentVolume): LastState => ({
  retained: pv.spec.persistentVolumeReclaimPolicy !== 'Delete',
  released: pv.status?.phase === 'Released',
  removable: isTerminating(pv) || !pv.metadata.finalizers?.length,
});

/** What can be learnt about a volume that has no PV. */
export interface Evidence {
  /** The PV as it was when it was removed. */
  removedAs?: LastState;
  /** The PV as the bridge last saw it. Its watch may have had a gap since. */
  seenAs?: LastState;
  /** No request removed the PV: etcd has gone back, or the cluster has been rebuilt. */
  lost?: boolean;
  /** The claim that the PV was given to still exists. */
  claimExists?: boolean;
  /** A sidecar may have served the driver when the PV went. */
  sidecarsLed: boolean;
}

/**
 * What became of a volume that has no PV. `kept`: a user removed the PV under Retain. `vanished`: the PV went, though
 * nobody kept or deleted the volume. `unless-deleted`: it has vanished, unless the driver says that it no longer
 * exists.
 */
type Fate = 'kept' | 'deleted' | 'vanished' | 'unless-deleted';

/** Stowage removes a deleted volume's record before its PV, so only a sidecar's deletion leaves a record behind. */
export function fateOf(record: VolumeRecord, { removedAs, seenAs, lost, claimExists, sidecarsLed }: Evidence): Fate {
  const reclaimed = sidecarsLed && !record.unguarded ? 'deleted' : 'unless-deleted';
  if (removedAs?.retained) return 'kept';
  if (removedAs) return removedAs.released ? reclaimed : 'vanished';
  if (lost) return 'vanished';
  const retained = seenAs?.retained ?? record.pv.spec.persistentVolumeReclaimPolicy !== 'Delete';
  if (retained) return seenAs && !seenAs.removable ? 'vanished' : 'kept';
  return claimExists ? 'vanished' : reclaimed;
}
