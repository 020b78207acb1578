import { type CommandScope, isOperator, type TenantScope } from '../../../lib/commands/hooks.ts';
import { InputError } from '../../../lib/errors.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { isForbidden, isNotFound } from '../../../lib/kube/errors.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { viewName } from '../../../lib/runtime/view.ts';
import type { HeldVolume } from '../hold/observe.ts';
import { heldVolumeFrom, trashedVolumes } from '../published/trashed-volume.ts';
import { from, type HoldFilter, listPlaceholders, newestFirst, type PlaceholderHold, withVolumes } from './list.ts';

/** What a user can see of the trash. */
export interface TrashListing {
  /** A `CommandScope` only if the user may read the placeholders and the PVs. */
  scope: CommandScope | TenantScope;
  holds: HeldVolume[];
  /** The holds that match, but are in another namespace. Always empty for a tenant. */
  elsewhere: PlaceholderHold[];
}

/** Returns the volumes that Stowage shows to a namespace, or to all of them. */
export async function listPublished(
  kube: Kube,
  namespace: string | undefined,
  keep: HoldFilter,
): Promise<HeldVolume[]> {
  // Without its CRD the trash is not empty, but unknown.
  const all = await kube.list({ ...trashedVolumes, optional: false }, { namespace }).catch((error: unknown) => {
    if (!isNotFound(error)) throw error;
    throw new InputError("this cluster has no TrashedVolumes. A cluster administrator has to apply Stowage's CRDs");
  });
  const picked = all.map(heldVolumeFrom).filter(({ hold, pv }) => keep(hold, pv.metadata.name));
  if (picked.length === 0) return [];
  // A TrashedVolume goes a moment after its volume has been restored.
  const bound = new Map(
    await kube.listAs(claims, { namespace }, ({ metadata, spec, status }): [string, string] | undefined =>
      status?.phase === 'Bound'
        ? [viewName({ namespace: metadata.namespace, name: spec.volumeName ?? '' }), metadata.uid]
        : undefined,
    ),
  );
  const isRestored = ({ pv, hold: { claim } }: HeldVolume): boolean =>
    ![undefined, claim.metadata.uid].includes(bound.get(viewName({ ...claim.metadata, name: pv.metadata.name })));
  return newestFirst(picked.filter((listed) => !isRestored(listed)));
}

async function readHolds(scope: CommandScope, namespace: string | undefined, keep: HoldFilter): Promise<TrashListing> {
  const { here = [], elsewhere = [] } = Object.groupBy(await listPlaceholders(scope, keep), ({ hold }) =>
    from(namespace)(hold) ? 'here' : 'elsewhere',
  );
  return { scope, holds: await withVolumes(scope.kube, here), elsewhere };
}

/**
 * Reads what `keep` picks in one namespace's trash, or in all of it. One who may not read the placeholders and the PVs
 * is a tenant, whatever else they may read.
 */
export async function readTrash(
  scope: TenantScope,
  namespace: string | undefined,
  keep: HoldFilter,
): Promise<TrashListing> {
  try {
    if (isOperator(scope)) return await readHolds(scope, namespace, keep);
  } catch (error) {
    if (!isForbidden(error)) throw error;
  }
  const { kube, clock, skipped } = scope;
  const holds = await listPublished(kube, namespace, keep);
  return { scope: { kube, clock, skipped, namespace: scope.namespace }, holds, elsewhere: [] };
}
