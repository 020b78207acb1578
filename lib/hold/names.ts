import type { PersistentVolume } from '../kube/objects.ts';

/** Stowage holds a volume by binding its PV to a placeholder claim in this namespace. The two have the same name. */
export const TRASH_NAMESPACE = 'stowage-trash';

/** A label on the placeholder of a volume in the trash: the namespace of the deleted claim. */
export const TRASHED_FROM = 'stowage.dev/trashed-from';

/** Whether the PV is given to a placeholder. Kubernetes then counts it as in use, whatever its reclaim policy. */
export const isHeld = ({ spec }: Pick<PersistentVolume, 'spec'>): boolean =>
  spec.claimRef?.namespace === TRASH_NAMESPACE;
