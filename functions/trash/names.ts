import { isHeld, isRetained, trashedBy } from '../../lib/hold/names.ts';
import { hasFinalizer } from '../../lib/kube/finalizers.ts';
import type { PersistentVolume } from '../../lib/kube/objects.ts';

/** On a StorageClass, a Namespace or a claim: how long the volume of a deleted claim is kept. */
export const KEEP_DELETED = 'stowage.dev/keep-deleted';
/** Keeps a deleted claim from going until its PV is bound to a placeholder. */
export const TRASH_FINALIZER = 'stowage.dev/trash';

/** On a claim whose volume a sidecar may delete. The admission policy then refuses to strip `TRASH_FINALIZER`. */
export const GUARDED = 'stowage.dev/guarded';
/** On a Bound claim, once its PV has `TRASH_POLICY`: how long the volume would stay in the trash. */
export const COVERED_FOR = 'stowage.dev/covered-for';
/** On a claim that is restored: the held PV's name, or the empty string until the PV has been bound to the claim. */
export const RESTORED_FROM = 'stowage.dev/restored-from';
/** On a claim that `stowage trash restore` has created, and is about to bind without the controller. */
export const RESTORING = 'stowage.dev/restoring';

/** On a PV that was created again from its saved copy, until a later read shows that its hold has not ended. */
export const UNCONFIRMED = 'stowage.dev/unconfirmed';
/** The value of `HOLD_ENDED` for a PV whose `claimRef` names its placeholder without a UID. */
export const NO_UID = 'none';
/**
 * On a held PV that release 0.2.0 set to Retain, until it is Bound to its placeholder and can go back to Delete.
 * Its value is the provisioner's finalizer, if that must be put back too.
 */
export const MIGRATING = 'stowage.dev/migrating';

/** Release 0.2.0 had no placeholders. It gave a PV in its trash this annotation, this finalizer and Retain. */
export const hasOldTrashMarks = (pv: PersistentVolume): boolean =>
  !isHeld(pv) && (trashedBy(pv) !== undefined || hasFinalizer(pv, TRASH_FINALIZER));

/** Whether the PV's Retain was set by the trash of release 0.2.0, and not by a user. */
export const isInOldTrash = (pv: PersistentVolume): boolean =>
  !isHeld(pv) && trashedBy(pv) !== undefined && isRetained(pv);

/** Whether the PV goes to the trash with its claim. One that a user set to Retain is left Released instead. */
export const isForTrash = (pv: PersistentVolume): boolean => !isRetained(pv) || isInOldTrash(pv);

/** The command line for one held volume. It names the old claim's namespace, so it works in any kubectl context. */
export const trashCommand = (action: 'restore' | 'purge' | 'keep', pvName: string, namespace?: string): string =>
  `stowage trash ${action} ${pvName} ${namespace ? `-n ${namespace}` : '-A'}`;
