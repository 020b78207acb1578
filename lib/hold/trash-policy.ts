import * as z from 'zod';
import type { PersistentVolume } from '../kube/objects.ts';
import { tryParseJson } from '../validate.ts';
import { isHeld } from './names.ts';
import type { Hold } from './placeholder.ts';
import { claimOfVolume, claimSpecFor, savedClaim } from './saved-claim.ts';

/**
 * A PV's annotation, written while its claim lives: all that is needed to put the volume in the trash. It is still
 * there if the claim's finalizer is stripped, or its class or namespace is deleted. A claim whose PV has it is
 * *covered*.
 */
export const TRASH_POLICY = 'stowage.dev/cover';

const trashPolicy = z.object({
  keepMs: z.number().positive(),
  namespaceUid: z.string().optional(),
  namespaceLabels: z.record(z.string(), z.string()).optional(),
  claim: savedClaim,
  /** The PV's capacity when the claim was saved. If it differs now, the saved claim's request is out of date. */
  capacity: z.string().optional(),
});

export type TrashPolicy = z.infer<typeof trashPolicy>;

/** Returns undefined if the annotation is missing or damaged. */
export function trashPolicyOf({ metadata }: PersistentVolume): TrashPolicy | undefined {
  return tryParseJson(trashPolicy, metadata.annotations?.[TRASH_POLICY]);
}

/** The hold for a PV whose claim was removed without the trash's finalizer, as when a user stripped it. */
export function holdFromTrashPolicy(pv: PersistentVolume, policy: TrashPolicy, now: number): Hold {
  const { keepMs, namespaceUid, namespaceLabels, claim, capacity } = policy;
  const hold = { reason: 'trash', keepMs, heldAt: now, expiresAt: now + keepMs } as const;
  // The PV may have been bound to another claim since the annotation was written.
  if (!isHeld(pv) && claim.metadata.uid !== pv.spec.claimRef?.uid) return { ...hold, claim: claimOfVolume(pv) };
  const { resources } = capacity === pv.spec.capacity?.storage ? claim.spec : claimSpecFor(pv);
  return { ...hold, namespaceUid, namespaceLabels, claim: { ...claim, spec: { ...claim.spec, resources } } };
}
