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
import { pvToRecreate } from './recreate-pv.ts';

/** The next write towards a PV that is Bound to its placeholder, or no placeholder, whatever the hold's reason. */
export type Repair =
  | { do: 'nothing' }
  | { do: 'wait'; reason: string }
  /** A deletion cannot be undone, so a held PV that is being deleted is saved, removed, and created again. */
  | { do: 'save-and-remove-pv'; placeholder: Claim; pv: PersistentVolume }
  | { do: 'recreate-pv'; saved: Draft<PersistentVolume> }
  | { do: 'bind-pv'; placeholder: Claim; pv: PersistentVolume }
  | { do: 'forget-saved-pv'; placeholder: Claim }
  | { do: 'delete-late-pv'; pv: PersistentVolume }
  | { do: 'finish-migration'; pv: PersistentVolume }
  | { do: 'remove-placeholder'; placeholder: Claim; pv?: PersistentVolume }
  /** Nothing needs repair, so `nextStep` decides. */
  | { do: 'proceed'; held: BoundHold };

/** Longer than `placeHold` can take between creating the placeholder and binding the PV to it. */
const MAX_TIME_TO_BIND = MINUTE;

/** Finalizers that are removed once a PV is Released, which a held PV never is. The last is from release 0.2.0. */
const REMOVED_ON_RELEASE = [
  'kubernetes.io/pv-protection',
  'kubernetes.io/pv-controller',
  VOLUME_FINALIZER,
  TRASH_FINALIZER,
];

const has = ({ metadata }: KubeObject, annotation: string): boolean => metadata.annotations?.[annotation] !== undefined;

function repairWhileBound(placeholder: Claim, pv: PersistentVolume): Repair {
  // Kubernetes' binder may have added the UID to a PV that was created again, but it leaves the rest undone.
  if (has(pv, UNCONFIRMED)) return { do: 'bind-pv', placeholder, pv };
  if (pv.status?.phase !== 'Bound') return { do: 'wait', reason: 'its PV is not yet Bound to its placeholder' };
  if (has(pv, MIGRATING)) return { do: 'finish-migration', pv };
  if (isTerminating(pv)) {
    if (pv.metadata.finalizers?.every((name) => REMOVED_ON_RELEASE.includes(name)))
      return { do: 'save-and-remove-pv', placeholder, pv };
    // If the hold ended now, a PV without its provisioner's finalizer would be removed and leak its volume.
    if (!isRetained(pv) && !hasFinalizer(pv, VOLUME_FINALIZER))
      return { do: 'wait', reason: 'its PV has other finalizers' };
  }
  if (has(placeholder, SAVED_PV)) return { do: 'forget-saved-pv', placeholder };
  return { do: 'proceed', held: { placeholder, pv, hold: holdOf(placeholder) } };
}

function repairWithoutPv(placeholder: Claim): Repair {
  const saved = pvToRecreate(placeholder);
  return saved ? { do: 'recreate-pv', saved } : { do: 'remove-placeholder', placeholder };
}

export function nextRepair({ placeholder, pv }: HoldObjects, now: number): Repair {
  if (!pv) return placeholder ? repairWithoutPv(placeholder) : { do: 'nothing' };
  if (placeholder && pv.spec.claimRef?.uid === placeholder.metadata.uid) return repairWhileBound(placeholder, pv);
  const isLive = placeholder && !isHoldEnded(placeholder, pv);
  if (isHeld(pv) && has(pv, UNCONFIRMED) && !(isLive && has(placeholder, SAVED_PV)))
    return { do: 'delete-late-pv', pv };
  if (!placeholder) return { do: 'nothing' };
  // The PV was created again, or both came from a backup, which gives the placeholder a new UID.
  if (isLive && isHeld(pv)) return { do: 'bind-pv', placeholder, pv };
  const isNew = now - Date.parse(placeholder.metadata.creationTimestamp ?? '') < MAX_TIME_TO_BIND;
  return isLive && isNew
    ? { do: 'wait', reason: 'its PV is about to be held' }
    : { do: 'remove-placeholder', placeholder, pv };
}

const isoTime = z.union([z.iso.datetime({ offset: true }), z.iso.date()]);

/** The expiry that results from a user's edit of `EXPIRES`. `problem` says why it is not the time that was written. */
interface ExpiryEdit {
  expiresAt: number;
  problem?: string;
}

export const isExpiryEdited = ({ metadata: { annotations } }: PersistentVolume): boolean =>
  annotations?.[EXPIRES] !== annotations?.[EXPIRES_AS_WRITTEN];

/**
 * Returns undefined while the PV's `EXPIRES` matches `current`, the expiry on its placeholder. An edit can only
 * postpone the expiry, so a typo loses no data.
 */
export function expiryEditOf(pv: PersistentVolume, current: number, now: number): ExpiryEdit | undefined {
  const text = pv.metadata.annotations?.[EXPIRES];
  if (!isExpiryEdited(pv) && text === timeText(current)) return undefined;
  const fallback = Math.max(current, now + FALLBACK_KEEP_TIME);
  if (text === undefined)
    return { expiresAt: fallback, problem: `${EXPIRES} was removed. To keep the volume for good, remove ${TRASHED}` };
  const edit = `${EXPIRES}: ${JSON.stringify(text.slice(0, 64))}`;
  if (!isoTime.safeParse(text).success)
    return { expiresAt: fallback, problem: `${edit} is not a time such as 2030-01-31 or 2030-01-31T12:00:00Z` };
  const expiresAt = Date.parse(text);
  if (expiresAt >= current) return { expiresAt };
  const problem = `${edit} is sooner than before. Only stowage trash purge ends the time early`;
  return { expiresAt: current, problem };
}

/** What to do next about a hold that needs no repair. */
export type Step =
  | 'nothing'
  /** Makes `HELD_FOR` the same on the PV and on its placeholder. */
  | 'relabel'
  | 'keep-for-good'
  | 'drop-expiry'
  | 'apply-expiry-edit'
  | 'await-expiry'
  | 'expire'
  /** Binds a PV from a backup to its claim, if that has been restored too. */
  | 'await-claim'
  /** Ends the hold, unless a claim names the PV. */
  | 'await-no-claim'
  /** Ends the hold, unless another PV needs the volume. */
  | 'release';

function stepInTrash({ pv, hold: { expiresAt, heldAt } }: BoundHold, now: number, clusterRestoredAt: number): Step {
  if (trashedBy(pv) === undefined) return 'keep-for-good';
  if (expiresAt === undefined) return 'nothing';
  if (heldAt < clusterRestoredAt) return 'drop-expiry';
  if (expiryEditOf(pv, expiresAt, now)) return 'apply-expiry-edit';
  return now >= expiresAt ? 'expire' : 'await-expiry';
}

export function nextStep(held: BoundHold, now: number, clusterRestoredAt: number): Step {
  const { pv, hold } = held;
  const agrees = hold.reason === pv.metadata.annotations?.[HELD_FOR];
  if (hold.reason === 'trash' && !isHeldAsTwin(pv)) return stepInTrash(held, now, clusterRestoredAt);
  if (!agrees) return 'relabel';
  if (hold.reason === 'restored') return isDeletionAllowed(pv) ? 'release' : 'await-claim';
  return hold.reason === 'named' ? 'await-no-claim' : 'release';
}
