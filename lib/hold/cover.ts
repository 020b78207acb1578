import * as z from 'zod';
import type { Claim, PersistentVolume } from '../kube/objects.ts';
import { isHeld } from './names.ts';
import type { Hold } from './placeholder.ts';
import { claimOfVolume, type SavedClaim, saveClaim, savedClaim, specFor } from './saved-claim.ts';

/** On the PV of a claim that goes to the trash. It outlives the claim, its finalizer, its class and its namespace. */
export const COVER = 'stowage.dev/cover';

/** Every list of PVs carries their covers, so a cover has only the smaller labels and annotations. */
const ROOM = 768;

const coverSchema = z.object({
  keepMs: z.number().positive(),
  namespaceUid: z.string().optional(),
  namespaceLabels: z.record(z.string(), z.string()).optional(),
  claim: savedClaim,
  /** The PV's, when the claim was saved. */
  capacity: z.string().optional(),
});

export type Cover = z.infer<typeof coverSchema>;

/** Undefined also for a cover that someone has damaged. */
export function coverOf({ metadata }: PersistentVolume): Cover | undefined {
  try {
    return coverSchema.parse(JSON.parse(metadata.annotations?.[COVER] ?? ''));
  } catch {
    return undefined;
  }
}

export function coverText(
  pv: PersistentVolume,
  claim: SavedClaim | Claim,
  { keepMs, namespaceUid, namespaceLabels }: Omit<Cover, 'claim' | 'capacity'>,
): string {
  const saved = saveClaim(claim as Claim, ROOM);
  const capacity = pv.spec.capacity?.storage;
  return JSON.stringify({ keepMs, namespaceUid, namespaceLabels, claim: saved, capacity } satisfies Cover);
}

/** The trash's hold on a covered PV whose claim went without Stowage, as when its finalizers were stripped. */
export function holdFromCover(pv: PersistentVolume, cover: Cover, now: number): Hold {
  const { keepMs, namespaceUid, namespaceLabels, claim, capacity } = cover;
  const hold = { reason: 'trash', keepMs, heldAt: now, expiresAt: now + keepMs } as const;
  // The PV may have been bound to another claim since its cover was written.
  if (!isHeld(pv) && claim.metadata.uid !== pv.spec.claimRef?.uid) return { ...hold, claim: claimOfVolume(pv) };
  const { resources } = capacity === pv.spec.capacity?.storage ? claim.spec : specFor(pv);
  return { ...hold, namespaceUid, namespaceLabels, claim: { ...claim, spec: { ...claim.spec, resources } } };
}
