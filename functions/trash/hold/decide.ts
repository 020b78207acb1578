import * as z from 'zod';
import { MINUTE } from '../../../lib/clock.ts';
import { isDeletionAllowed } from '../../../lib/hold/keep-mark.ts';
import {
  EXPIRES,
  EXPIRES_AS_WRITTEN,
  HELD_FOR,
  isHeld,
  isHeldAsTwin,
  isRetained,
  SAVED_PV,
  TRASHED,
  trashedBy,
} from '../../../lib/hold/names.ts';
import { holdOf, isHoldEnded, timeText } from '../../../lib/hold/placeholder.ts';
import { hasFinalizer } from '../../../lib/kube/finalizers.ts';
import {
  type Claim,
  type Draft,
  isTerminating,
  type KubeObject,
  type PersistentVolume,
} from '../../../lib/kube/objects.ts';
import { VOLUME_FINALIZER } from '../../../lib/volumes/identity.ts';
import { FALLBACK_KEEP_TIME } from '../claim/keep-time.ts';
import { MIGRATING, TRASH_FINALIZER, UNCONFIRMED } from '../names.ts';
import type { BoundHold, HoldObjects } from './observe.ts';
import { savedPvOf } from './recreate-pv.ts';

/** What it takes to bring a placeholder and its PV to rest, whatever the reason for the hold. */
export type Repair =
  | { do: 'nothing' }
  | { do: 'wait'; reason: string }
  /** A PV that is being deleted can never be restored, so it is saved on its placeholder and let go. */
  | { do: 'let-pv-go'; placeholder: Claim; pv: PersistentVolume }
  | { do: 'write-pv'; saved: Draft<PersistentVolume> }
  | { do: 'point-pv'; placeholder: Claim; pv: PersistentVolume }
  | { do: 'forget-saved-pv'; placeholder: Claim }
  /** Removes a PV that a stalled worker wrote after the hold had ended. */
  | { do: 'undo-rewrite'; pv: PersistentVolume }
  | { do: 'finish-migration'; pv: PersistentVolume }
  | { do: 'remove-placeholder'; placeholder: Claim; pv?: PersistentVolume }
  /** The two are at rest, and the reason for the hold decides. */
  | { do: 'tend'; held: BoundHold };

/** Longer than the two writes that begin a hold can lie apart. */
const ENTERING = MINUTE;

/** These wait only for the PV to be Released, which a held PV never is. The last is left from release 0.2.0. */
const AWAITING_RELEASE = [
  'kubernetes.io/pv-protection',
  'kubernetes.io/pv-controller',
  VOLUME_FINALIZER,
  TRASH_FINALIZER,
];

const has = ({ metadata }: KubeObject, annotation: string): boolean => metadata.annotations?.[annotation] !== undefined;

function whileGiven(placeholder: Claim, pv: PersistentVolume): Repair {
  // Kubernetes' binder adds the UID itself if the placeholder is still Pending.
  if (has(pv, UNCONFIRMED)) return { do: 'point-pv', placeholder, pv };
  if (pv.status?.phase !== 'Bound') return { do: 'wait', reason: 'its PV is not yet Bound to its placeholder' };
  if (has(pv, MIGRATING)) return { do: 'finish-migration', pv };
  if (isTerminating(pv)) {
    if (pv.metadata.finalizers?.every((name) => AWAITING_RELEASE.includes(name)))
      return { do: 'let-pv-go', placeholder, pv };
    // Without its provisioner's finalizer the PV would go and leave its volume behind.
    if (!isRetained(pv) && !hasFinalizer(pv, VOLUME_FINALIZER))
      return { do: 'wait', reason: 'its PV has other finalizers' };
  }
  if (has(placeholder, SAVED_PV)) return { do: 'forget-saved-pv', placeholder };
  return { do: 'tend', held: { placeholder, pv, hold: holdOf(placeholder) } };
}

function withoutPv(placeholder: Claim): Repair {
  const saved = isHoldEnded(placeholder, undefined) ? undefined : savedPvOf(placeholder);
  return saved ? { do: 'write-pv', saved } : { do: 'remove-placeholder', placeholder };
}

export function nextRepair({ placeholder, pv }: HoldObjects, now: number): Repair {
  if (!pv) return placeholder ? withoutPv(placeholder) : { do: 'nothing' };
  if (placeholder && pv.spec.claimRef?.uid === placeholder.metadata.uid) return whileGiven(placeholder, pv);
  const isLive = placeholder && !isHoldEnded(placeholder, pv);
  if (isHeld(pv) && has(pv, UNCONFIRMED) && !(isLive && has(placeholder, SAVED_PV))) return { do: 'undo-rewrite', pv };
  if (!placeholder) return { do: 'nothing' };
  // A backup of both gives the placeholder a new UID.
  if (isLive && isHeld(pv)) return { do: 'point-pv', placeholder, pv };
  const isNew = now - Date.parse(placeholder.metadata.creationTimestamp ?? '') < ENTERING;
  return isLive && isNew
    ? { do: 'wait', reason: 'its PV is about to be held' }
    : { do: 'remove-placeholder', placeholder, pv };
}

export type Step =
  | 'nothing'
  /** Makes the reason on the PV and that on its placeholder agree. */
  | 'relabel'
  | 'keep-for-good'
  | 'drop-expiry'
  | 'follow-edit'
  | 'await-expiry'
  | 'expire'
  /** Gives the PV to the claim that it waits for, if that has come. */
  | 'await-claim'
  /** Ends the hold, unless a claim names the PV. */
  | 'await-no-claim'
  /** Ends the hold, unless another PV needs the volume. */
  | 'release';

function inTrash({ pv, hold: { expiresAt, heldAt } }: BoundHold, now: number, clusterRestoredAt: number): Step {
  if (trashedBy(pv) === undefined) return 'keep-for-good';
  if (expiresAt === undefined) return 'nothing';
  if (heldAt < clusterRestoredAt) return 'drop-expiry';
  if (expiryEditOf(pv, expiresAt, now)) return 'follow-edit';
  return now >= expiresAt ? 'expire' : 'await-expiry';
}

export function nextStep(held: BoundHold, now: number, clusterRestoredAt: number): Step {
  const { pv, hold } = held;
  const agrees = hold.reason === pv.metadata.annotations?.[HELD_FOR];
  if (hold.reason === 'trash' && !isHeldAsTwin(pv)) return inTrash(held, now, clusterRestoredAt);
  if (!agrees) return 'relabel';
  if (hold.reason === 'restored') return isDeletionAllowed(pv) ? 'release' : 'await-claim';
  return hold.reason === 'named' ? 'await-no-claim' : 'release';
}

const isoTime = z.union([z.iso.datetime({ offset: true }), z.iso.date()]);

/** The expiry that follows from a user's edit of the annotation. `problem` says why that is not what was written. */
export interface ExpiryEdit {
  expiresAt: number;
  problem?: string;
}

export const isExpiryEdited = ({ metadata: { annotations } }: PersistentVolume): boolean =>
  annotations?.[EXPIRES] !== annotations?.[EXPIRES_AS_WRITTEN];

/**
 * Undefined while the PV's annotation agrees with `soonest`, its placeholder's expiry. An edit only ever puts the expiry
 * off, so a slip of the hand loses nothing.
 */
export function expiryEditOf(pv: PersistentVolume, soonest: number, now: number): ExpiryEdit | undefined {
  const text = pv.metadata.annotations?.[EXPIRES];
  if (!isExpiryEdited(pv) && text === timeText(soonest)) return undefined;
  const inDoubt = Math.max(soonest, now + FALLBACK_KEEP_TIME);
  if (text === undefined)
    return { expiresAt: inDoubt, problem: `${EXPIRES} was removed. To keep the volume for good, remove ${TRASHED}` };
  const edit = `${EXPIRES}: ${JSON.stringify(text.slice(0, 64))}`;
  if (!isoTime.safeParse(text).success)
    return { expiresAt: inDoubt, problem: `${edit} is not a time such as 2030-01-31 or 2030-01-31T12:00:00Z` };
  const expiresAt = Date.parse(text);
  if (expiresAt >= soonest) return { expiresAt };
  return {
    expiresAt: soonest,
    problem: `${edit} is sooner than before. Only stowage trash purge ends the time early`,
  };
}
