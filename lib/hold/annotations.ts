import type { Draft, KubeObject } from '../kube/objects.ts';

/** On a StorageClass, a Namespace or a claim: how long the volume of a deleted claim is kept. */
export const KEEP_DELETED = 'stowage.dev/keep-deleted';
/** Holds the deletion of a claim until its volume is held. */
export const TRASH_FINALIZER = 'stowage.dev/trash';
/** On a covered claim whose volume a sidecar may delete. The guard then keeps the finalizer from being stripped. */
export const GUARDED = 'stowage.dev/guarded';
/** On a PV that is in the trash: the UID of the claim whose deletion put it there. */
export const TRASHED = 'stowage.dev/trashed';
/** On the same PV: when its volume will be deleted. A user may put that off by editing it. */
export const EXPIRES = 'stowage.dev/expires';
/** What Stowage last wrote there, so that the PV alone shows whether a user has edited it. */
export const EXPIRES_AS_WRITTEN = 'stowage.dev/expires-as-written';
/** Set to the expiry shortly before it, so that the bridge sends a request with a fresh view of the volume's PVs. */
export const EXPIRING = 'stowage.dev/expiring';

export const trashedBy = ({ metadata }: Draft<KubeObject>): string | undefined => metadata.annotations?.[TRASHED];
