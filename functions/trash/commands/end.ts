import type { CommandScope } from '../../../lib/commands/hooks.ts';
import { InputError } from '../../../lib/errors.ts';
import { isRetained } from '../../../lib/hold/names.ts';
import { claimNameOf } from '../../../lib/hold/placeholder.ts';
import type { BoundHold, HeldVolume, HoldScope } from '../hold/observe.ts';
import { readClaimNamingPv } from '../hold/observe.ts';
import { keepForGood, type ReleaseOutcome, releaseHold } from '../hold/release.ts';
import { trashCommand } from '../names.ts';
import { holdScopeOf, removeLeftovers, withHold } from './with-hold.ts';

async function purgeHeld(scope: HoldScope, held: BoundHold): Promise<ReleaseOutcome> {
  if (await readClaimNamingPv(scope, held)) {
    const { name } = held.pv.metadata;
    throw new InputError(
      `the claim ${claimNameOf(held.hold)} names ${name}. Delete that claim, or: ${trashCommand('restore', name, held.hold.claim.metadata.namespace)}`,
    );
  }
  return releaseHold(scope, held, 'purged from the trash', 'purge');
}

/** The ways in which a command ends a hold without a restore. */
export const ENDINGS = { purge: purgeHeld, keep: keepForGood };
export type Ending = keyof typeof ENDINGS;

export async function endHold(
  scope: CommandScope,
  { pv, hold }: HeldVolume,
  end: (scope: HoldScope, held: BoundHold) => Promise<ReleaseOutcome>,
): Promise<ReleaseOutcome> {
  const holdScope = holdScopeOf(scope);
  const outcome = await withHold(holdScope, pv.metadata.name, (held) => end(holdScope, held));
  await removeLeftovers(holdScope, { pv, hold });
  return outcome;
}

const describe = ({ pv, hold }: HeldVolume): string => `${pv.metadata.name}, the volume of ${claimNameOf(hold)}`;

export function describePurge(listed: HeldVolume): string {
  if (isRetained(listed.pv))
    return `This would end the hold on ${describe(listed)}. Its reclaim policy Retain keeps the volume.`;
  return `This would delete ${describe(listed)}, for good.`;
}

export function describeOutcome(listed: HeldVolume, outcome: ReleaseOutcome): string {
  if (outcome.is === 'held') return `${describe(listed)}, stays held: ${outcome.reason}.`;
  if (outcome.is === 'deleted') return `Purged ${describe(listed)}. Its provisioner deletes it.`;
  return `${describe(listed)}, has left the trash. Its PV is Released, and the reclaim policy Retain keeps the volume.`;
}
