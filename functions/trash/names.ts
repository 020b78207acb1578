import { isHeld, isRetained, trashedBy } from '../../lib/hold/names.ts';
import { hasFinalizer } from '../../lib/kube/finalizers.ts';
import type { PersistentVolume } from '../../lib/kube/objects.ts';

/** On a StorageClass, a Namespace or a claim: how long the volume of a deleted claim is kept. */
export const KEEP_DELETED = 'stowage.dev/keep-deleted';

/** Holds the deletion of a claim until its volume is held. */
export const TRASH_FINALIZER = 'stowage.dev/trash';

/** On a covered claim whose volume a sidecar may delete. The guard then keeps the finalizer from being stripped. */
export const GUARDED = 'stowage.dev/guarded';

/** On a Bound claim whose PV has its cover: how long the volume would stay in the trash. */
export const COVERED_FOR = 'stowage.dev/covered-for';

/** Set on a claim that gets a held PV. It is empty while the PV is being handed over. */
export const RESTORED_FROM = 'stowage.dev/restored-from';

/** On a claim that `stowage trash restore` has made, and is about to give its PV itself. */
export const RESTORING = 'stowage.dev/restoring';

/** What `HOLD_ENDED` must be for a PV that names its placeholder without a UID. */
export const NO_UID = 'none';

/**
 * On a held PV whose Retain is the lock of release 0.2.0, until Kubernetes has bound it to its placeholder.
 * Its value is the provisioner's finalizer, if that comes back with the policy Delete.
 */
export const MIGRATING = 'stowage.dev/migrating';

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

/** A command for one held volume. It names the old claim's namespace, so it works in any context of the cluster. */
export const trashCommand = (action: 'restore' | 'purge' | 'keep', pvName: string, namespace?: string): string =>
  `stowage trash ${action} ${pvName} ${namespace ? `-n ${namespace}` : '-A'}`;
