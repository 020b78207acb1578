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
  ONLY_FOR_OPERATORS,
  parseVolumeName,
  pick,
  type TrashOptions,
  type VolumeName,
} from './choose.ts';
import { describeOutcome, describePurge, ENDINGS, type Ending, endHold } from './end.ts';
import { describeHold, trashTable } from './list.ts';
import { type Destination, describeRestored } from './make-claim.ts';
import { readTrash } from './read-trash.ts';
import { readReplaced, wasReplaced, withoutPutAside } from './replace.ts';
import { restore } from './restore.ts';
import { restoreAsTenant } from './tenant-restore.ts';

/** What was done about one volume. */
interface Done {
  data: object;
  line: string;
}

type Action = (listed: HeldVolume) => Promise<Done>;

/** Kubernetes binds one claim at a time, so more restores at once would only wait for it. */
const RESTORES_AT_ONCE = 64;
/** Volumes that are purged at the same time share one list of the PVs. */
const ENDINGS_AT_ONCE = 512;

function selected({ selector }: TrashOptions): (hold: Hold) => boolean {
  const requirements = selector === undefined ? [] : parseSelector(selector);
  return (hold) => selects(requirements, hold.claim.metadata.labels);
}

const destinationOf = ({ toNamespace, name, replace }: TrashOptions): Destination => ({
  namespace: toNamespace,
  name,
  replace,
});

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
async function clearWarningsOf({ kube }: TenantScope, holds: HeldVolume[], { namespace }: Destination): Promise<void> {
  const homes = new Set(holds.map(({ hold }) => namespace ?? hold.claim.metadata.namespace));
  await mapConcurrently([...homes], RESTORES_AT_ONCE, (home) => clearWarnings(kube, home).catch(() => {}));
}

function ending(scope: TenantScope, how: Ending, dryRun: boolean): Action {
  if (!isOperator(scope))
    throw new InputError(`only someone who may edit PVs can ${how} a volume. Ask a cluster administrator to run this`);
  return async (listed) => {
    if (dryRun) return { data: { purged: false, ...describeHold(listed) }, line: describePurge(listed) };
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
  return {
    data: { volumes: results.map(({ data }) => data), failures, skipped: scope.skipped.notes },
    lines: [
      ...results.map(({ line }) => line),
      ...section(
        `${count(failures.length, 'volume')} left`,
        failures.map(({ pv, error }) => `${pv}: ${error}`),
      ),
      ...scope.skipped.lines,
    ],
    failed: failures.length > 0,
  };
}

const hintsFor = (scope: TenantScope): string[] => (isOperator(scope) ? [] : [`${ONLY_FOR_OPERATORS}.`]);

async function list(given: TenantScope, namespace: string | undefined, options: TrashOptions): Promise<Report> {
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

const isDryRun = (action: string, { yes }: TrashOptions): boolean => action === 'purge' && !yes;

async function runOnOne(
  given: TenantScope,
  action: string,
  volume: VolumeName,
  options: TrashOptions,
): Promise<Report> {
  const into = destinationOf(options);
  const isRestore = action === 'restore';
  const { scope, listed, byPv } = await pick(given, volume, isRestore ? 'restore' : 'end');
  const act = isRestore
    ? restoring(scope, { ...into, byPv })
    : ending(scope, action as Ending, isDryRun(action, options));
  const { data, line } = await act(listed);
  if (isRestore) await clearWarningsOf(scope, [listed], into);
  return { data, lines: [line] };
}

async function runOnMany(
  given: TenantScope,
  action: string,
  namespace: string | undefined,
  options: TrashOptions,
): Promise<Report> {
  const into = destinationOf(options);
  const isRestore = action === 'restore';
  const matches = selected(options);
  // A volume that is held for another reason was not deleted by its owner, so it has to be named.
  const { scope, holds } = await readTrash(given, namespace, (hold) => hold.reason === 'trash' && matches(hold));
  const act = isRestore
    ? restoringAmong(scope, { ...into, growth: new Map() }, holds)
    : ending(scope, action as Ending, isDryRun(action, options));
  const report = await forEach(scope, holds, isRestore ? RESTORES_AT_ONCE : ENDINGS_AT_ONCE, act);
  if (isRestore) await clearWarningsOf(scope, holds, into);
  if (holds.length > 0) return report;
  const nothing = `Nothing in the trash${namespace ? ` of the namespace ${namespace}` : ''} matches.`;
  return { ...report, lines: [nothing, ...hintsFor(scope), ...report.lines], failed: isRestore };
}

async function run(
  scope: TenantScope,
  action: string,
  word: string | undefined,
  options: TrashOptions,
): Promise<Report> {
  const namespace = options.allNamespaces ? undefined : (options.namespace ?? scope.namespace);
  const volume = word === undefined ? undefined : parseVolumeName(word, namespace);
  checkChoice(action, { namespace, volume }, options);
  if (action === 'list') return list(scope, namespace, options);
  const report = await (volume
    ? runOnOne(scope, action, volume, options)
    : runOnMany(scope, action, namespace, options));
  return isDryRun(action, options) ? { ...report, lines: [...report.lines, NOT_CONFIRMED] } : report;
}

export async function runTrash(
  scope: TenantScope,
  [action = '', word]: string[],
  options: TrashOptions,
): Promise<Report> {
  try {
    return await run(scope, action, word, options);
  } catch (error) {
    // `--as` once named the new claim. A user who means that is refused as someone without rights, so the error
    // explains it.
    if (action !== 'restore' || !options.as || options.name || !isForbidden(error)) throw error;
    throw new InputError(
      `${errorMessage(error)}. --as impersonates a user, as in kubectl. To name the new claim, give --name ${options.as}`,
    );
  }
}
