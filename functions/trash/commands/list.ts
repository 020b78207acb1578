import { handleOf } from '../../../lib/backends/migration.ts';
import { span, table } from '../../../lib/commands/format.ts';
import type { CommandScope } from '../../../lib/commands/hooks.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { HELD_FOR, type HoldReason, isRetained, TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { claimNameOf, type Hold, holdOf, timeText } from '../../../lib/hold/placeholder.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { readVolumes } from '../../../lib/kube/read-volumes.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { type HeldVolume, heldVolumeOf } from '../hold/observe.ts';
import { trashCommand } from '../names.ts';

export type HoldFilter = (hold: Hold, pvName: string) => boolean;

/** A hold, of which only the placeholder has been read. */
export interface PlaceholderHold {
  placeholder: Claim;
  hold: Hold;
}

export const newestFirst = (holds: HeldVolume[]): HeldVolume[] =>
  holds.toSorted((a, b) => b.hold.heldAt - a.hold.heldAt);

/** A placeholder that cannot be read is noted as skipped. */
export function listPlaceholders(
  { kube, skipped }: CommandScope,
  keep: HoldFilter,
): Promise<readonly PlaceholderHold[]> {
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
  const pvs = await readVolumes(
    kube,
    found.map(({ placeholder }) => placeholder.metadata.name),
  );
  return newestFirst(
    found.flatMap(({ placeholder }) => heldVolumeOf(placeholder, pvs.get(placeholder.metadata.name)) ?? []),
  );
}

/** Returns the held volumes that `keep` picks, newest first. */
export const listHolds = async (scope: CommandScope, keep: HoldFilter = () => true): Promise<HeldVolume[]> =>
  withVolumes(scope.kube, await listPlaceholders(scope, keep));

export const from =
  (namespace: string | undefined) =>
  ({ claim }: Hold): boolean =>
    !namespace || claim.metadata.namespace === namespace;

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

export function trashTable(holds: HeldVolume[], now: number): string[] {
  const rows = holds.map((listed) => [
    listed.pv.metadata.name,
    claimNameOf(listed.hold),
    listed.pv.spec.capacity?.storage,
    `${span(now - listed.hold.heldAt)} ago`,
    describeExpiry(listed, now),
  ]);
  return rows.length > 0 ? table(['VOLUME', 'CLAIM', 'SIZE', 'DELETED', 'EXPIRES'], rows) : [];
}

const HELD: Record<HoldReason, string> = {
  trash: 'is in the trash',
  restored: 'is held, since its PV looks restored from a backup, until a claim of that name names it',
  named: 'is held for as long as a new claim of that name names it',
  twin: 'is held, since another PV names the same volume, or did and may have been removed to keep it',
};

export function howToRestore({ pv, hold }: HeldVolume): string {
  const then = isRetained(pv) ? 'its reclaim policy Retain then keeps it' : 'is then deleted';
  const until = hold.expiresAt === undefined ? '' : ` until ${timeText(hold.expiresAt)}, and ${then}`;
  const command = trashCommand('restore', pv.metadata.name, hold.claim.metadata.namespace);
  return `The volume of the deleted claim ${claimNameOf(hold)} ${HELD[hold.reason]}${until}. To get it back: ${command}`;
}

export function howToSave(listed: HeldVolume): string {
  const [purge, keep] = (['purge', 'keep'] as const).map((action) =>
    trashCommand(action, listed.pv.metadata.name, listed.hold.claim.metadata.namespace),
  );
  return `${howToRestore(listed)}. To end the hold: ${purge}. To keep it for good: ${keep}`;
}
