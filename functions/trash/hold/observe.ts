import { isHeld, SAVED_PV } from '../../../lib/hold/names.ts';
import { type Hold, holdOf, isHoldEnded, placeholderName } from '../../../lib/hold/placeholder.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Claim, Draft, PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import type { Request } from '../../../lib/runtime/request.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import { savedPvOf } from './recreate-pv.ts';

/** What it takes to tend a hold. The controller has it, and so have the commands. */
export type HoldScope = Cluster & Pick<Scope, 'enqueue'> & { request?: Request };

/** The placeholder and the PV of one name. */
export interface HoldObjects {
  placeholder?: Claim;
  pv?: PersistentVolume;
}

/** A PV that is given to its placeholder. Every write that ends the hold is guarded by this version of the PV. */
export interface BoundHold extends Required<HoldObjects> {
  hold: Hold;
}

/** A held volume. While its PV is being written anew, `pv` is the saved one. */
export interface HeldVolume {
  hold: Hold;
  pv: Draft<PersistentVolume>;
}

/** Returns the volume that a placeholder holds, if it holds one. `live` is the PV of its name. */
export function heldVolumeOf(placeholder: Claim, live: PersistentVolume | undefined): HeldVolume | undefined {
  if (live) return isHeld(live) ? { hold: holdOf(placeholder), pv: live } : undefined;
  const saved = isHoldEnded(placeholder, undefined) ? undefined : savedPvOf(placeholder);
  return saved && { hold: holdOf(placeholder), pv: saved };
}

const savedTextOn = (placeholder: Claim | undefined): string | undefined =>
  placeholder?.metadata.annotations?.[SAVED_PV];

/**
 * The placeholder is read first. Its PV is saved on it before that PV is removed, so a write that rests on a missing PV
 * and an older placeholder meets a conflict.
 */
export async function readHoldObjects(kube: Kube, name: string): Promise<HoldObjects> {
  const placeholder = await kube.get(claims, placeholderName(name));
  const pv = await kube.get(persistentVolumes, { name });
  // The PV may have been saved once more before it went, as when a user had just set Retain.
  const saved = pv ? undefined : savedTextOn(placeholder);
  if (saved && saved !== savedTextOn(await kube.get(claims, placeholderName(name)))) return readHoldObjects(kube, name);
  const wasJustHeld = pv && isHeld(pv) && pv.spec.claimRef?.uid !== placeholder?.metadata.uid;
  return { placeholder: wasJustHeld ? await kube.get(claims, placeholderName(name)) : placeholder, pv };
}

/** Reads the live claim that the PV's `claimRef` names, by UID. */
export const readBoundClaim = (kube: Kube, pv: PersistentVolume | undefined): Promise<Claim | undefined> => {
  const { namespace, name = '', uid } = pv?.spec.claimRef ?? {};
  return namespace && uid ? kube.get(claims, { namespace, name, uid }) : Promise.resolve(undefined);
};
