import { section } from '../../../lib/commands/format.ts';
import type { CommandHooks, CommandScope, ReportPart, Subject } from '../../../lib/commands/hooks.ts';
import { mapConcurrently } from '../../../lib/concurrently.ts';
import { claimNameOf } from '../../../lib/hold/placeholder.ts';
import { claims, namespaces, persistentVolumes } from '../../../lib/kube/resources.ts';
import type { BoundHold, HeldVolume, HoldScope } from '../hold/observe.ts';
import { readClaimNamingPv } from '../hold/observe.ts';
import { keepForGood, type ReleaseOutcome, releaseHold } from '../hold/release.ts';
import { endHold } from './end.ts';
import { describeHold, from, type HoldFilter, howToRestore, howToSave, listHolds } from './list.ts';
import { listPublished } from './read-trash.ts';
import { NoLongerHeldError } from './with-hold.ts';

export { ensureTrashKeeps, finishDeletion, restoreClaim } from './for-fix.ts';

const AT_ONCE = 16;

const listOrSkip = (scope: CommandScope, keep: HoldFilter): Promise<HeldVolume[]> =>
  scope.skipped.or([], 'The trash', () => listHolds(scope, keep));

async function endAll(
  scope: CommandScope,
  keep: HoldFilter,
  end: (scope: HoldScope, held: BoundHold) => Promise<ReleaseOutcome>,
): Promise<void> {
  await mapConcurrently(await listHolds(scope, keep), AT_ONCE, (listed) =>
    endHold(scope, listed, end).catch((error: unknown) => {
      if (!(error instanceof NoLongerHeldError)) throw error;
    }),
  );
}

const deleteUnlessNeeded = async (scope: HoldScope, held: BoundHold): Promise<ReleaseOutcome> =>
  (await readClaimNamingPv(scope, held))
    ? keepForGood(scope, held)
    : releaseHold(scope, held, 'purged by an uninstall', 'at-once');

function filterFor({ kind, namespace, name }: Subject): HoldFilter | undefined {
  const filters: Record<string, HoldFilter> = {
    [claims.kind]: (hold) => claimNameOf(hold) === `${namespace}/${name}`,
    [persistentVolumes.kind]: (_hold, pvName) => pvName === name,
    [namespaces.kind]: from(name),
  };
  return filters[kind];
}

const partOf = (holds: HeldVolume[], describe: (listed: HeldVolume) => string): ReportPart & { knows: boolean } => ({
  data: { trash: holds.map(describeHold) },
  lines: section('Trash', holds.map(describe)),
  knows: holds.length > 0,
});

export const hooks: CommandHooks<undefined> = {
  async status(scope, _entries, namespace) {
    const holds = await listOrSkip(scope, from(namespace));
    const inTrash = holds.filter(({ hold }) => hold.reason === 'trash').length;
    return {
      totals: [
        { key: 'trash', label: 'In the trash', count: inTrash },
        { key: 'held', label: 'Otherwise held', count: holds.length - inTrash },
      ],
    };
  },

  async explain(scope, subject) {
    const keep = filterFor(subject);
    return partOf(keep ? await listOrSkip(scope, keep) : [], howToSave);
  },

  async explainToTenant({ kube, skipped }, subject) {
    const keep = filterFor(subject);
    const namespace = subject.kind === namespaces.kind ? subject.name : subject.namespace;
    return partOf(
      keep ? await skipped.or([], 'The trash', () => listPublished(kube, namespace, keep)) : [],
      howToRestore,
    );
  },
};

export const listHeldVolumes = async (scope: CommandScope): Promise<string[]> =>
  (await listHolds(scope)).map(({ pv, hold }) => `${pv.metadata.name} (${claimNameOf(hold)})`);

export type HoldEnding = 'keep' | 'purge';

/** For `stowage uninstall`, which leaves no volume held. */
export async function endAllHolds(scope: CommandScope, how: HoldEnding): Promise<void> {
  // Two trashed PVs of one volume are first held for each other, with the reason `twin`. A second pass purges them.
  for (const reason of how === 'purge' ? ['trash', 'twin'] : [])
    await endAll(scope, (hold) => hold.reason === 'trash' || hold.reason === reason, deleteUnlessNeeded);
  await endAll(scope, () => true, keepForGood);
}
