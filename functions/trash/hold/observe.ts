import { isHeld } from '../../../lib/hold/names.ts';
import { type Hold, holdOf, placeholderName } from '../../../lib/hold/placeholder.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Claim, Draft, KubeObject, PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import type { Request } from '../../../lib/runtime/request.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import { pvToRecreate, savedTextOn } from './recreate-pv.ts';

/** The part of a reconciler's scope that work on a hold needs. The commands have it too, and run the same code. */
export type HoldScope = Cluster & Pick<Scope, 'enqueue'> & { request?: Request };

/** A PV and its placeholder, which have the same name. Either may be missing. */
export interface HoldObjects {
  placeholder?: Claim;
  pv?: PersistentVolume;
}

/** A PV that is Bound to its placeholder. Every write that ends the hold is guarded by this PV's resourceVersion. */
export interface BoundHold extends Required<HoldObjects> {
  hold: Hold;
}

/** A held volume, as it is listed. While its PV is being created again, `pv` is the saved copy. */
export interface HeldVolume {
  hold: Hold;
  pv: Draft<PersistentVolume>;
}

/** Returns the volume that a placeholder holds, if it holds one. `live` is the PV of the same name. */
export function heldVolumeOf(placeholder: Claim, live: PersistentVolume | undefined): HeldVolume | undefined {
  const pv = live ? isHeld(live) && live : pvToRecreate(placeholder);
  return pv ? { hold: holdOf(placeholder), pv } : undefined;
}

/** Returns undefined for a damaged placeholder. The reconcile of its hold reports that. */
export function tryHoldOf(placeholder: KubeObject): Hold | undefined {
  try {
    return holdOf(placeholder);
  } catch {
    return undefined;
  }
}

/**
 * Reads the placeholder before the PV. A PV is saved on its placeholder before it is removed, so if the PV is missing
 * and the placeholder is out of date, a write to the placeholder meets a conflict.
 */
export async function readHoldObjects(kube: Kube, name: string): Promise<HoldObjects> {
  const placeholder = await kube.get(claims, placeholderName(name));
  const pv = await kube.get(persistentVolumes, { name });
  // The PV may have been saved again between the two reads, as when a user had just set Retain on it.
  const saved = pv ? undefined : savedTextOn(placeholder);
  if (saved && saved !== savedTextOn(await kube.get(claims, placeholderName(name)))) return readHoldObjects(kube, name);
  const wasJustHeld = pv && isHeld(pv) && pv.spec.claimRef?.uid !== placeholder?.metadata.uid;
  return { placeholder: wasJustHeld ? await kube.get(claims, placeholderName(name)) : placeholder, pv };
}

/** Reads the claim in the PV's `claimRef`. A later claim of that name, with another UID, does not count. */
export const readBoundClaim = (kube: Kube, pv: PersistentVolume | undefined): Promise<Claim | undefined> => {
  const { namespace, name = '', uid } = pv?.spec.claimRef ?? {};
  return namespace && uid ? kube.get(claims, { namespace, name, uid }) : Promise.resolve(undefined);
};

/** Reads the claim that now has the old claim's name, if its `spec.volumeName` is the held PV. */
export async function readClaimNamingPv({ kube }: HoldScope, { pv, hold }: BoundHold): Promise<Claim | undefined> {
  const { namespace, name } = hold.claim.metadata;
  const claim = await kube.get(claims, { namespace, name });
  return claim?.spec.volumeName === pv.metadata.name ? claim : undefined;
}
