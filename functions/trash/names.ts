import { TRASH_FINALIZER, trashedBy } from '../../lib/hold/annotations.ts';
import { isHeld, isRetained } from '../../lib/hold/names.ts';
import { hasFinalizer } from '../../lib/kube/finalizers.ts';
import type { PersistentVolume } from '../../lib/kube/objects.ts';

/** On a PV that was written anew, until its placeholder has been seen to exist still. */
export const UNCONFIRMED = 'stowage.dev/unconfirmed';
/** On a placeholder: when its expiry was last put off because of an outage, in epoch milliseconds. */
export const PUT_OFF_AT = 'stowage.dev/put-off-at';
/** Beside it: how often that has happened. */
export const TIMES_PUT_OFF = 'stowage.dev/times-put-off';

/** Release 0.2.0 marked a PV in its trash, and set it to Retain. */
export const hasOldMarks = (pv: PersistentVolume): boolean =>
  !isHeld(pv) && (trashedBy(pv) !== undefined || hasFinalizer(pv, TRASH_FINALIZER));

export const hasOldLock = (pv: PersistentVolume): boolean =>
  !isHeld(pv) && trashedBy(pv) !== undefined && isRetained(pv);

/** A PV that the user set to Retain is not the trash's business. */
export const isForTrash = (pv: PersistentVolume): boolean => !isRetained(pv) || hasOldLock(pv);
