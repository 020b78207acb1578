import * as z from 'zod';
import { DAY } from '../../../lib/clock.ts';
import { savedClaim } from '../../../lib/hold/saved-claim.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { tryParseJson } from '../../../lib/validate.ts';

/** On a PV whose claim `stowage fix` has removed, where the trash does not take it. */
export const RETAINED_CLAIM = 'stowage.dev/retained-claim';
/** On a PV whose volume `stowage fix` is deleting: the id of its last snapshot. */
export const LAST_SNAPSHOT = 'stowage.dev/last-snapshot';

/** For this long no audit offers a retained volume for deletion. */
export const RETAINED_FOR = 30 * DAY;
/** A volume that `stowage fix` puts in the trash stays at least this long, whatever its class says. */
export const TRASHED_FOR = 7 * DAY;

const retainedClaim = z.object({
  v: z.literal(1),
  claim: savedClaim,
  /** The PV's, before it was set to Retain. */
  reclaimPolicy: z.string(),
  retainedAt: z.iso.datetime(),
});

export type RetainedClaim = z.infer<typeof retainedClaim>;

/** Undefined also if someone has damaged the annotation. */
export function retainedClaimOf({ metadata }: PersistentVolume): RetainedClaim | undefined {
  return tryParseJson(retainedClaim, metadata.annotations?.[RETAINED_CLAIM]);
}

/** No claim has a PV's own UID, so Kubernetes binds nothing to a PV with this `claimRef`, and calls it Released. */
export const unmatchableClaimRef = ({ metadata }: PersistentVolume): object => ({
  namespace: 'kube-system',
  name: 'stowage-fix',
  uid: metadata.uid,
});

/** What `stowage fix` has left on a PV. */
export interface FixMarks {
  /** Its claim was removed. `claimUid` is absent if the record cannot be read, or the PV no longer names that claim. */
  retained?: { claimUid?: string; until: number };
  /** It was Available, and has been taken from the binder. */
  withdrawn?: boolean;
  lastSnapshot?: string;
}

export function fixMarksOf(pv: PersistentVolume): FixMarks | undefined {
  const { annotations = {}, uid, creationTimestamp } = pv.metadata;
  if (annotations[RETAINED_CLAIM] === undefined && annotations[LAST_SNAPSHOT] === undefined) return undefined;
  const record = retainedClaimOf(pv);
  // A finalizer may have kept the claim for long after the command.
  const times = [record?.retainedAt, pv.status?.lastPhaseTransitionTime, creationTimestamp];
  const since = Math.max(...times.map((time) => Date.parse(time ?? '') || 0));
  const claimUid = record?.claim.metadata.uid;
  const retained = { claimUid: claimUid === pv.spec.claimRef?.uid ? claimUid : undefined, until: since + RETAINED_FOR };
  return {
    retained: annotations[RETAINED_CLAIM] === undefined ? undefined : retained,
    withdrawn: pv.spec.claimRef?.uid === uid,
    lastSnapshot: annotations[LAST_SNAPSHOT],
  };
}
