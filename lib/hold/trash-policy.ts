import * as z from 'zod';
import type { PersistentVolume } from '../kube/objects.ts';
import { isHeld } from './names.ts';
import type { Hold } from './placeholder.ts';
import { claimOfVolume, claimSpecFor, savedClaim } from './saved-claim.ts';

/** On the PV of a claim that goes to the trash. It outlives the claim, its finalizer, its class and its namespace. */
export const TRASH_POLICY = 'stowage.dev/cover';

const trashPolicy = z.object({
  keepMs: z.number().positive(),
  namespaceUid: z.string().optional(),
  namespaceLabels: z.record(z.string(), z.string()).optional(),
  claim: savedClaim,
  /** The PV's, when the claim was saved. */
  capacity: z.string().optional(),
});

export type TrashPolicy = z.infer<typeof trashPolicy>;

/** Undefined also for a cover that someone has damaged. */
export function trashPolicyOf({ metadata }: PersistentVolume): TrashPolicy | undefined {
  try {
    return trashPolicy.parse(JSON.parse(metadata.annotations?.[TRASH_POLICY] ?? ''));
  } catch {
    return undefined;
  }
}

/** The trash's hold on a covered PV whose claim went without Stowage, as when its finalizers were stripped. */
export function holdFromTrashPolicy(pv: PersistentVolume, cover: TrashPolicy, now: number): Hold {
  const { keepMs, namespaceUid, namespaceLabels, claim, capacity } = cover;
  const hold = { reason: 'trash', keepMs, heldAt: now, expiresAt: now + keepMs } as const;
  // The PV may have been bound to another claim since its cover was written.
  if (!isHeld(pv) && claim.metadata.uid !== pv.spec.claimRef?.uid) return { ...hold, claim: claimOfVolume(pv) };
  const { resources } = capacity === pv.spec.capacity?.storage ? claim.spec : claimSpecFor(pv);
  return { ...hold, namespaceUid, namespaceLabels, claim: { ...claim, spec: { ...claim.spec, resources } } };
}
