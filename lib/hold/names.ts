import type { Draft, KubeObject, PersistentVolume } from '../kube/objects.ts';

/** Stowage holds a volume by binding its PV to a placeholder claim in this namespace. The two have the same name. */
export const TRASH_NAMESPACE = 'stowage-trash';

/**
 * - `trash`: its claim was deleted, and it is kept until it expires.
 * - `restored`: its PV came from a backup, and its claim may follow at any time.
 * - `named`: a claim that has the name of its old claim names it.
 * - `twin`: another PV needs its volume, or was removed to keep it.
 */
export const HOLD_REASONS = ['trash', 'restored', 'named', 'twin'] as const;
export type HoldReason = (typeof HOLD_REASONS)[number];

/** The reason for a hold: a label on the placeholder, and an annotation on the PV. */
export const HELD_FOR = 'stowage.dev/held-for';
/** The placeholder's annotation with what never changes about its hold. */
export const HOLD = 'stowage.dev/hold';
/** An annotation on a held PV: its old claim, as `namespace/name`. */
export const HELD_FROM = 'stowage.dev/held-from';
/** A label on the placeholder of a volume in the trash: the namespace of the deleted claim. */
export const TRASHED_FROM = 'stowage.dev/trashed-from';
/** A label beside that one: the expiry in epoch milliseconds, so that a selector can find what is due. */
export const EXPIRES_AT = 'stowage.dev/expires-at';
/**
 * An annotation whose value is a placeholder's UID. The guard lets a hold end only for an object that has it, and no
 * backup that is older than the hold can know that UID.
 */
export const HOLD_ENDED = 'stowage.dev/hold-ended';

/** Whether the PV is given to a placeholder. Kubernetes then counts it as in use, whatever its reclaim policy. */
export const isHeld = ({ spec }: Pick<PersistentVolume, 'spec'>): boolean =>
  spec.claimRef?.namespace === TRASH_NAMESPACE;

export const isHeldAsTwin = (pv: PersistentVolume): boolean =>
  isHeld(pv) && pv.metadata.annotations?.[HELD_FOR] === 'twin';

export const endsHoldOf = ({ metadata }: KubeObject, placeholder: KubeObject): boolean =>
  metadata.annotations?.[HOLD_ENDED] === placeholder.metadata.uid;

/** No provisioner deletes the volume of such a PV. */
export const isRetained = ({ spec }: Pick<PersistentVolume, 'spec'>): boolean =>
  spec.persistentVolumeReclaimPolicy !== 'Delete';

/** On a placeholder while its PV is written anew: that PV. */
export const SAVED_PV = 'stowage.dev/pv';

/** On a PV that is in the trash: the UID of the claim whose deletion put it there. */
export const TRASHED = 'stowage.dev/trashed';
/** On the same PV: when its volume will be deleted. A user may put that off by editing it. */
export const EXPIRES = 'stowage.dev/expires';
/** What Stowage last wrote there, so that the PV alone shows whether a user has edited it. */
export const EXPIRES_AS_WRITTEN = 'stowage.dev/expires-as-written';
/** Set to the expiry shortly before it, so that the bridge sends a request with a fresh view of the volume's PVs. */
export const EXPIRING = 'stowage.dev/expiring';

export const trashedBy = ({ metadata }: Draft<KubeObject>): string | undefined => metadata.annotations?.[TRASHED];

/** Names a claim for a message. A placeholder is nothing that a user made, so its name comes with what ends it. */
export const describeClaim = ({ namespace, name }: { namespace?: string; name?: string }): string =>
  namespace === TRASH_NAMESPACE
    ? `the hold on PersistentVolume ${name} (see stowage trash list -A)`
    : `PersistentVolumeClaim ${namespace}/${name}`;

/** Names a PV for a message. Nobody may know of a held one, since its claim is gone. */
export function describeVolume(pv: PersistentVolume): string {
  const { name, annotations } = pv.metadata;
  const from = annotations?.[HELD_FROM] ? ` from ${annotations[HELD_FROM]}` : '';
  return `PersistentVolume ${name}${isHeld(pv) ? ` (held${from}: see stowage trash list -A)` : ''}`;
}
