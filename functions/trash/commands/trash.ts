import { count, NOT_CONFIRMED, type Report, section } from '../../../lib/commands/format.ts';
import { isOperator, type TenantScope } from '../../../lib/commands/hooks.ts';
import { mapConcurrently } from '../../../lib/concurrently.ts';
import { errorMessage, InputError } from '../../../lib/errors.ts';
import { claimNameOf, type Hold, isHoldEnded } from '../../../lib/hold/placeholder.ts';
import { isForbidden } from '../../../lib/kube/errors.ts';
import { parseSelector } from '../../../lib/kube/selector-text.ts';
import { selects } from '../../../lib/kube/selectors.ts';
import type { HeldVolume } from '../hold/observe.ts';
import { clearWarnings } from '../restore/warnings.ts';
import {
  checkChoice,
  describeChoices,
  type Invocation,
  ONLY_FOR_OPERATORS,
  parseVolumeName,
  pick,
  type TrashOptions,
  type VolumeName,
} from './choose.ts';
import { describeOutcome, describePurge, ENDINGS, endHold, type HoldEnding } from './end.ts';
import { describeHold, readTrash, trashTable } from './list.ts';
import { type Destination, describeRestored } from './make-claim.ts';
import { readReplaced, wasReplaced, withoutPutAside } from './replace.ts';
import { restore } from './restore.ts';
import { restoreAsTenant } from './tenant-restore.ts';

/** Acts on one volume, and says what was done. */
type Action = (listed: HeldVolume) => Promise<{ data: object; line: string }>;

/** Kubernetes binds one claim at a time, so more restores at once would only wait for it. */
const RESTORES_AT_ONCE = 64;
/** Volumes that are purged at the same time share one list of the PVs. */
const ENDINGS_AT_ONCE = 512;

function selected({ selector }: TrashOptions): (hold: Hold) => boolean {
  const requirements = parseSelector(selector);
  return (hold) => selects(requirements, hold.claim.metadata.labels);
}

function restoring(scope: TenantScope, into: Destination): Action {
  return async (listed) => {
    const data = await (isOperator(scope) ? restore(scope, listed, into) : restoreAsTenant(scope, listed, into));
    const replacedVolumes = await Promise.all(data.replaced.map((pv) => readReplaced(scope, data.namespace, pv)));
    return { data: { ...data, replacedVolumes }, line: describeRestored(listed, data, replacedVolumes) };
  };
}

/** Restores for `--all` and `-l`. These name no volume, so two volumes of one claim name are refused. */
function restoringAmong(scope: TenantScope, into: Destination, among: HeldVolume[]): Action {
  const byName = Map.groupBy(withoutPutAside(among), ({ hold }) => claimNameOf(hold));
  return async (listed) => {
    const withSameName = byName.get(claimNameOf(listed.hold)) ?? [];
    if (!withSameName.includes(listed) || (await wasReplaced(scope.kube, listed))) {
      const line = `${listed.pv.metadata.name} stays in the trash: --replace put it aside for the restored ${claimNameOf(listed.hold)}.`;
      return { data: { restored: false, ...describeHold(listed) }, line };
    }
    // The newer one is often an empty claim that a controller made meanwhile.
    if (withSameName.length > 1)
      throw new InputError(
        `its name is in the trash more than once. Restore one by its PV: ${describeChoices(withSameName)}`,
      );
    return restoring(scope, into)(listed);
  };
}

/** If the user may not delete Events, the controller does it. */
async function clearWarningsOf({ kube }: TenantScope, holds: HeldVolume[], { toNamespace }: Invocation): Promise<void> {
  const homes = new Set(holds.map(({ hold }) => toNamespace ?? hold.claim.metadata.namespace));
  await mapConcurrently([...homes], RESTORES_AT_ONCE, (home) => clearWarnings(kube, home).catch(() => {}));
}

const isDryRun = ({ action, yes }: Invocation): boolean => action === 'purge' && !yes;

function ending(scope: TenantScope, invocation: Invocation): Action {
  const how = invocation.action as HoldEnding;
  if (!isOperator(scope))
    throw new InputError(`only someone who may edit PVs can ${how} a volume. Ask a cluster administrator to run this`);
  return async (listed) => {
    if (isDryRun(invocation)) return { data: { purged: false, ...describeHold(listed) }, line: describePurge(listed) };
    const outcome = await endHold(scope, listed, ENDINGS[how]);
    const data = { purged: outcome.is === 'deleted', volume: outcome.is, ...describeHold(listed) };
    return { data, line: describeOutcome(listed, outcome) };
  };
}

/** One volume that fails stops none of the others. */
async function forEach(scope: TenantScope, holds: HeldVolume[], atOnce: number, act: Action): Promise<Report> {
  const failures: { pv: string; error: string }[] = [];
  const attempts = await mapConcurrently(holds, atOnce, (listed) =>
    act(listed).catch(
      (error: unknown) => void failures.push({ pv: listed.pv.metadata.name, error: errorMessage(error) }),
    ),
  );
  const results = attempts.filter((each) => each !== undefined);
  const left = failures.map(({ pv, error }) => `${pv}: ${error}`);
  return {
    data: { volumes: results.map(({ data }) => data), failures, skipped: scope.skipped.notes },
    lines: [
      ...results.map(({ line }) => line),
      ...section(`${count(failures.length, 'volume')} left`, left),
      ...scope.skipped.lines,
    ],
    failed: failures.length > 0,
  };
}

const hintsFor = (scope: TenantScope): string[] => (isOperator(scope) ? [] : [`${ONLY_FOR_OPERATORS}.`]);

async function list(given: TenantScope, { within: namespace, ...options }: Invocation): Promise<Report> {
  const { scope, holds, elsewhere } = await readTrash(given, namespace, selected(options));
  const others = elsewhere.filter(({ placeholder }) => !isHoldEnded(placeholder, undefined)).length;
  const whose = namespace ? `The trash of the namespace ${namespace}` : 'The trash';
  const nothing = [`${whose} ${options.selector ? 'has nothing that matches' : 'is empty'}.`, ...hintsFor(scope)];
  // Whoever gave -n has asked for no more.
  const more =
    others > 0 && !options.namespace
      ? [`Other namespaces have ${count(others, 'volume')} in it. Add -A to see them.`]
      : [];
  return {
    data: { trash: holds.map(describeHold), skipped: scope.skipped.notes },
    lines: [...(holds.length > 0 ? trashTable(holds, scope.clock.now()) : nothing), ...more, ...scope.skipped.lines],
  };
}

async function runOnOne(given: TenantScope, volume: VolumeName, invocation: Invocation): Promise<Report> {
  const { action, toNamespace: namespace, name, replace } = invocation;
  const isRestore = action === 'restore';
  const { scope, listed, byPv } = await pick(given, volume, isRestore ? 'restore' : 'end');
  const act = isRestore ? restoring(scope, { namespace, name, replace, byPv }) : ending(scope, invocation);
  const { data, line } = await act(listed);
  if (isRestore) await clearWarningsOf(scope, [listed], invocation);
  return { data, lines: [line] };
}

async function runOnMany(given: TenantScope, invocation: Invocation): Promise<Report> {
  const { action, within, toNamespace: namespace, name, replace } = invocation;
  const isRestore = action === 'restore';
  const matches = selected(invocation);
  // A volume that is held for another reason was not deleted by its owner, so it has to be named.
  const { scope, holds } = await readTrash(given, within, (hold) => hold.reason === 'trash' && matches(hold));
  const into = { namespace, name, replace, growth: new Map() };
  const act = isRestore ? restoringAmong(scope, into, holds) : ending(scope, invocation);
  const report = await forEach(scope, holds, isRestore ? RESTORES_AT_ONCE : ENDINGS_AT_ONCE, act);
  if (isRestore) await clearWarningsOf(scope, holds, invocation);
  if (holds.length > 0) return report;
  const nothing = `Nothing in the trash${within ? ` of the namespace ${within}` : ''} matches.`;
  return { ...report, lines: [nothing, ...hintsFor(scope), ...report.lines], failed: isRestore };
}

export async function runTrash(scope: TenantScope, args: string[], options: TrashOptions): Promise<Report> {
  const [action = '', word] = args;
  const within = options.allNamespaces ? undefined : (options.namespace ?? scope.namespace);
  const volume = word === undefined ? undefined : parseVolumeName(word, within);
  const invocation = { ...options, action, within, volume };
  checkChoice(invocation);
  if (action === 'list') return list(scope, invocation);
  try {
    const report = await (volume ? runOnOne(scope, volume, invocation) : runOnMany(scope, invocation));
    return isDryRun(invocation) ? { ...report, lines: [...report.lines, NOT_CONFIRMED] } : report;
  } catch (error) {
    // `--as` once named the new claim. A user who means that is refused as someone without rights, so the error
    // explains it.
    if (action !== 'restore' || !options.as || options.name || !isForbidden(error)) throw error;
    throw new InputError(
      `${errorMessage(error)}. --as impersonates a user, as in kubectl. To name the new claim, give --name ${options.as}`,
    );
  }
}
