import { endsHoldOf, TRASH_NAMESPACE, TRASHED_FROM } from '../../../lib/hold/names.ts';
import type { KubeObject } from '../../../lib/kube/objects.ts';
import { isTrashName, TRASH_STORAGE, trashNameOf } from '../names.ts';
import type { ResourceList } from '../resource-list.ts';

/** The amounts of storage, in all and by class, under the names that they have in the trash. */
export function asTrash(amounts: ResourceList): ResourceList {
  return new Map(
    [...amounts].flatMap(([name, amount]) => {
      const trashName = trashNameOf(name);
      return trashName ? [[trashName, amount] as const] : [];
    }),
  );
}

/** Each limit on storage allows as much again in the trash, unless the quota sets a figure for the whole trash. */
export function withTrashBudget(limits: ResourceList): ResourceList {
  return limits.has(TRASH_STORAGE) ? limits : new Map([...asTrash(limits), ...limits]);
}

export const withoutTrash = (amounts: ResourceList): ResourceList =>
  new Map([...amounts].filter(([name]) => !isTrashName(name)));

/**
 * The namespace that a claim in the trash is charged to. Undefined for any other claim, and for a placeholder whose
 * hold has ended, so that a purge frees room without waiting for finalizers.
 */
export function trashedFrom(claim: KubeObject): string | undefined {
  const { metadata } = claim;
  const isHolding = metadata.namespace === TRASH_NAMESPACE && !metadata.deletionTimestamp && !endsHoldOf(claim, claim);
  return isHolding ? metadata.labels?.[TRASHED_FROM] : undefined;
}
