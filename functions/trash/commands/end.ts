import type { CommandScope } from '../../../lib/commands/hooks.ts';
import { mapConcurrently } from '../../../lib/concurrently.ts';
import { InputError, ignoring } from '../../../lib/errors.ts';
import { isRetained } from '../../../lib/hold/names.ts';
import { claimNameOf } from '../../../lib/hold/placeholder.ts';
import { type BoundHold, type HeldVolume, type HoldScope, readClaimNamingPv } from '../hold/observe.ts';
import { keepForGood, type ReleaseOutcome, releaseHold } from '../hold/release.ts';
import { commandOn, type HoldFilter, listHolds } from './list.ts';
import { holdScopeOf, NoLongerHeldError, removeLeftovers, withHold } from './with-hold.ts';

async function purgeHeld(scope: HoldScope, held: BoundHold): Promise<ReleaseOutcome> {
  if (await readClaimNamingPv(scope, held)) {
    const choices = `Delete that claim, or: ${commandOn('restore', held)}`;
    throw new InputError(`the claim ${claimNameOf(held.hold)} names ${held.pv.metadata.name}. ${choices}`);
  }
  return releaseHold(scope, held, 'purged from the trash', 'purge');
}

/** The ways in which a command ends a hold without a restore. */
export const ENDINGS = { purge: purgeHeld, keep: keepForGood };
export type HoldEnding = keyof typeof ENDINGS;
type End = (scope: HoldScope, held: BoundHold) => Promise<ReleaseOutcome>;

export async function endHold(scope: CommandScope, listed: HeldVolume, end: End): Promise<ReleaseOutcome> {
  const holdScope = holdScopeOf(scope);
  const outcome = await withHold(holdScope, listed.pv.metadata.name, (held) => end(holdScope, held));
  await removeLeftovers(holdScope, listed);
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

const AT_ONCE = 16;

async function endAll(scope: CommandScope, keep: HoldFilter, end: End): Promise<void> {
  const ignoreEnded = ignoring((error) => error instanceof NoLongerHeldError);
  await mapConcurrently(await listHolds(scope, keep), AT_ONCE, (held) => endHold(scope, held, end).catch(ignoreEnded));
}

const deleteUnlessNeeded: End = async (scope, held) =>
  (await readClaimNamingPv(scope, held))
    ? keepForGood(scope, held)
    : releaseHold(scope, held, 'purged by an uninstall', 'at-once');

export const listHeldVolumes = async (scope: CommandScope): Promise<string[]> =>
  (await listHolds(scope)).map(({ pv, hold }) => `${pv.metadata.name} (${claimNameOf(hold)})`);

/** For `stowage uninstall`, which leaves no volume held. */
export async function endAllHolds(scope: CommandScope, how: HoldEnding): Promise<void> {
  // Two trashed PVs of one volume are first held for each other, with the reason `twin`. A second pass purges them.
  for (const reason of how === 'purge' ? ['trash', 'twin'] : [])
    await endAll(scope, (hold) => hold.reason === 'trash' || hold.reason === reason, deleteUnlessNeeded);
  await endAll(scope, () => true, keepForGood);
}
