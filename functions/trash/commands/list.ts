import { handleOf } from '../../../lib/backends/migration.ts';
import { span, table } from '../../../lib/commands/format.ts';
import { type CommandScope, isOperator, type TenantScope } from '../../../lib/commands/hooks.ts';
import { errorMessage, InputError } from '../../../lib/errors.ts';
import { HELD_FOR, type HoldReason, isRetained, TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { claimNameOf, type Hold, holdOf, timeText } from '../../../lib/hold/placeholder.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { isForbidden, isNotFound } from '../../../lib/kube/errors.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { readVolumes } from '../../../lib/kube/read-volumes.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { viewName } from '../../../lib/runtime/view.ts';
import { type HeldVolume, heldVolumeOf } from '../hold/observe.ts';
import { trashCommand } from '../names.ts';
import { heldVolumeFrom, trashedVolumes } from '../published/trashed-volume.ts';

export type HoldFilter = (hold: Hold, pvName: string) => boolean;

/** A hold, of which only the placeholder has been read. */
interface PlaceholderHold {
  placeholder: Claim;
  hold: Hold;
}

const newestFirst = (holds: HeldVolume[]): HeldVolume[] => holds.toSorted((a, b) => b.hold.heldAt - a.hold.heldAt);

/** A placeholder that cannot be read is noted as skipped. */
function listPlaceholders({ kube, skipped }: CommandScope, keep: HoldFilter): Promise<readonly PlaceholderHold[]> {
  return kube.listAs(claims, { namespace: TRASH_NAMESPACE, labelSelector: HELD_FOR }, (placeholder) => {
    try {
      const hold = holdOf(placeholder);
      return keep(hold, placeholder.metadata.name) ? { placeholder, hold } : undefined;
    } catch (error) {
      return void skipped.add(`The hold on ${placeholder.metadata.name}`, errorMessage(error));
    }
  });
}

/** Leaves out the placeholders that hold nothing. */
export async function withVolumes(kube: Kube, found: readonly PlaceholderHold[]): Promise<HeldVolume[]> {
  const names = found.map(({ placeholder }) => placeholder.metadata.name);
  const pvs = await readVolumes(kube, names);
  return newestFirst(
    found.flatMap(({ placeholder }) => heldVolumeOf(placeholder, pvs.get(placeholder.metadata.name)) ?? []),
  );
}

/** Returns the held volumes that `keep` picks, newest first. */
export const listHolds = async (scope: CommandScope, keep: HoldFilter = () => true): Promise<HeldVolume[]> =>
  withVolumes(scope.kube, await listPlaceholders(scope, keep));

export const isFrom = (namespace: string | undefined, { claim }: Hold): boolean =>
  !namespace || claim.metadata.namespace === namespace;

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
    if (isOperator(scope)) {
      const found = await listPlaceholders(scope, keep);
      const isHere = ({ hold }: PlaceholderHold): boolean => isFrom(namespace, hold);
      const holds = await withVolumes(scope.kube, found.filter(isHere));
      return { scope, holds, elsewhere: found.filter((each) => !isHere(each)) };
    }
  } catch (error) {
    if (!isForbidden(error)) throw error;
  }
  const { kube, clock, skipped } = scope;
  const holds = await listPublished(kube, namespace, keep);
  return { scope: { kube, clock, skipped, namespace: scope.namespace }, holds, elsewhere: [] };
}

/** A held volume as `-o json` shows it. */
export const describeHold = ({ pv, hold }: HeldVolume): Record<string, string | undefined> => ({
  pv: pv.metadata.name,
  namespace: hold.claim.metadata.namespace,
  claim: hold.claim.metadata.name,
  handle: handleOf(pv),
  size: pv.spec.capacity?.storage,
  heldFor: hold.reason,
  reclaimPolicy: pv.spec.persistentVolumeReclaimPolicy,
  deletedAt: timeText(hold.heldAt),
  expiresAt: hold.expiresAt === undefined ? undefined : timeText(hold.expiresAt),
});

const UNTIL: Record<HoldReason, string> = {
  trash: 'never',
  restored: 'never: its PV came from a backup',
  named: 'once no claim names it',
  twin: 'with the other PVs of its volume',
};

function describeExpiry({ pv, hold: { reason, expiresAt } }: HeldVolume, now: number): string {
  const when = expiresAt === undefined ? UNTIL[reason] : expiresAt > now ? `in ${span(expiresAt - now)}` : 'now';
  return isRetained(pv) ? `${when}, and Retain then keeps it` : when;
}

/** On a claim that `--replace` moves to the trash, and so on its saved copy: the PV that is to take its place. */
export const REPLACED_BY = 'stowage.dev/replaced-by';

export const replacerOf = ({ hold }: HeldVolume): string | undefined => hold.claim.metadata.annotations?.[REPLACED_BY];

export function trashTable(holds: HeldVolume[], now: number): string[] {
  const rows = holds.map((listed) => [
    listed.pv.metadata.name,
    `${claimNameOf(listed.hold)}${replacerOf(listed) ? ' (replaced)' : ''}`,
    listed.pv.spec.capacity?.storage,
    `${span(now - listed.hold.heldAt)} ago`,
    describeExpiry(listed, now),
  ]);
  return table(['VOLUME', 'CLAIM', 'SIZE', 'DELETED', 'EXPIRES'], rows);
}

export const commandOn = (action: 'restore' | 'purge' | 'keep', { pv, hold }: HeldVolume): string =>
  trashCommand(action, pv.metadata.name, hold.claim.metadata.namespace);

const HELD: Record<HoldReason, string> = {
  trash: 'is in the trash',
  restored: 'is held, since its PV looks restored from a backup, until a claim of that name names it',
  named: 'is held for as long as a new claim of that name names it',
  twin: 'is held, since another PV names the same volume, or did and may have been removed to keep it',
};

export function howToRestore({ pv, hold }: HeldVolume): string {
  const then = isRetained(pv) ? 'its reclaim policy Retain then keeps it' : 'is then deleted';
  const until = hold.expiresAt === undefined ? '' : ` until ${timeText(hold.expiresAt)}, and ${then}`;
  const command = commandOn('restore', { pv, hold });
  return `The volume of the deleted claim ${claimNameOf(hold)} ${HELD[hold.reason]}${until}. To get it back: ${command}`;
}

export function howToSave(listed: HeldVolume): string {
  return `${howToRestore(listed)}. To purge it now: ${commandOn('purge', listed)}. To keep it for good: ${commandOn('keep', listed)}`;
}
