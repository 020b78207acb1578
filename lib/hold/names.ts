import type { Draft, KubeObject, PersistentVolume } from '../kube/objects.ts';
import { claims } from '../kube/resources.ts';
import type { RbacRule } from '../runtime/permissions.ts';

/**
 * Stowage *holds* a volume by binding its PV to a *placeholder*: a claim in this namespace that has the PV's name.
 * Kubernetes then counts the volume as in use, so no provisioner deletes it, even while Stowage is down.
 */
export const TRASH_NAMESPACE = 'stowage-trash';

export const PLACEHOLDER_RBAC: RbacRule = {
  resource: claims,
  namespace: TRASH_NAMESPACE,
  verbs: ['create', 'delete'],
};

/**
 * Why a volume is held:
 * - `trash`: its claim was deleted, and the volume is kept until it expires.
 * - `restored`: its PV came from a backup, and the claim from that backup may follow at any time.
 * - `named`: a new claim has the old claim's name, and names the PV in `spec.volumeName`.
 * - `twin`: another PV of the same volume (a *twin*) needs it, or was removed under Retain in order to keep it.
 */
export const HOLD_REASONS = ['trash', 'restored', 'named', 'twin'] as const;
export type HoldReason = (typeof HOLD_REASONS)[number];

/** The `HoldReason`: a label on the placeholder, and an annotation on the PV. */
export const HELD_FOR = 'stowage.dev/held-for';
/**
 * An annotation on a PV or a placeholder, whose value is the placeholder's UID. The admission policy `stowage-hold`
 * refuses to end a hold without it. A backup that is older than the hold cannot know that UID.
 */
export const HOLD_ENDED = 'stowage.dev/hold-ended';

/** A placeholder's annotation: the fields of its hold that never change, as JSON. */
export const HOLD = 'stowage.dev/hold';
/** A placeholder's annotation while its PV is being deleted and created again: that PV, as JSON. */
export const SAVED_PV = 'stowage.dev/pv';
/** A placeholder's label, in the trash: the namespace of the deleted claim. */
export const TRASHED_FROM = 'stowage.dev/trashed-from';
/** A placeholder's label, in the trash: the expiry in epoch milliseconds, so that a selector can find what is due. */
export const EXPIRES_AT = 'stowage.dev/expires-at';

/** A held PV's annotation: its old claim, as `namespace/name`. */
export const HELD_FROM = 'stowage.dev/held-from';
/** A PV's annotation, in the trash: the UID of the deleted claim. A user removes it to keep the volume for good. */
export const TRASHED = 'stowage.dev/trashed';
/** A PV's annotation, in the trash: when its volume will be deleted. A user may edit it to a later time. */
export const EXPIRES = 'stowage.dev/expires';
/** What Stowage last wrote to `EXPIRES`, so that the PV alone shows whether a user has edited that. */
export const EXPIRES_AS_WRITTEN = 'stowage.dev/expires-as-written';
/** Written to a PV shortly before its expiry, only so that the bridge sees a change and sends a request with a view. */
export const EXPIRING = 'stowage.dev/expiring';

export const isHeld = ({ spec }: Pick<PersistentVolume, 'spec'>): boolean =>
  spec.claimRef?.namespace === TRASH_NAMESPACE;

export const isHeldAsTwin = (pv: PersistentVolume): boolean =>
  isHeld(pv) && pv.metadata.annotations?.[HELD_FOR] === 'twin';

/** Whether the object carries the `HOLD_ENDED` annotation for this placeholder. */
export const endsHoldOf = ({ metadata }: KubeObject, placeholder: KubeObject): boolean =>
  metadata.annotations?.[HOLD_ENDED] === placeholder.metadata.uid;

/** Whether the reclaim policy keeps the PV's provisioner from deleting the volume. */
export const isRetained = ({ spec }: Pick<PersistentVolume, 'spec'>): boolean =>
  spec.persistentVolumeReclaimPolicy !== 'Delete';

export const trashedBy = ({ metadata }: Draft<KubeObject>): string | undefined => metadata.annotations?.[TRASHED];

/** Names a claim for a message. No user made a placeholder, so the text says where to learn about it. */
export const describeClaim = ({ namespace, name }: { namespace?: string; name?: string }): string =>
  namespace === TRASH_NAMESPACE
    ? `the hold on PersistentVolume ${name} (see stowage trash list -A)`
    : `PersistentVolumeClaim ${namespace}/${name}`;

/** Names a PV for a message. A held PV's claim is gone, so the text says whose it was. */
export function describeVolume(pv: PersistentVolume): string {
  const { name, annotations } = pv.metadata;
  const from = annotations?.[HELD_FROM] ? ` from ${annotations[HELD_FROM]}` : '';
  return `PersistentVolume ${name}${isHeld(pv) ? ` (held${from}: see stowage trash list -A)` : ''}`;
}
