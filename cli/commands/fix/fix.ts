import { isDeepStrictEqual } from 'node:util';
import { systemClock } from '../../../lib/clock.ts';
import { type CommonOptions, plain, type Report, type SelectionOptions } from '../../../lib/commands/format.ts';
import { InputError } from '../../../lib/errors.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import { parseSelector } from '../../../lib/kube/selector-text.ts';
import { keepHeapSmall, keepYoungGenerationSmall } from '../../../lib/small-heap.ts';
import { type Access, openToChange } from '../../target/target.ts';
import { type CheckOptions, checkFlagsOf } from '../audit/check-flags.ts';
import { BETWEEN_READINGS, examine, groupIn, labelKeysOf, type Scope } from '../audit/examine.ts';
import type { Inventory } from '../audit/inventory.ts';
import { loadPrices } from '../audit/prices.ts';
import { openSite, type Site } from '../audit/read/site.ts';
import { FixCommands, type Remedy, type Retain } from '../audit/remedy.ts';
import type { CheckName } from '../audit/report.ts';
import { rounded } from '../audit/totals.ts';
import { changeType, planChangeType } from './change-type.ts';
import { type FindingState, findingStates } from './decide.ts';
import { deleteVolume, planDeleteVolume } from './delete-volume.ts';
import { lastSnapshotFor } from './last-snapshot.ts';
import { CLAIM_CHECKS, type FindingName, nameOf, parseCheck, parseFinding, REMOVING_CLAIMS } from './names.ts';
import { Readings } from './readings.ts';
import { awaitRemoval, planRemoveClaim, removeClaim } from './remove-claim.ts';
import { carryOut, type Result, reportOn } from './results.ts';
import { type FixScope, type Job, openFixScope, Refusal } from './scope.ts';
import { undoAll } from './undo.ts';

interface FixOptions extends CommonOptions, CheckOptions, SelectionOptions {
  check?: string;
  undo?: boolean;
}

/** The findings that the user chose: those named, or else all of one check. */
export interface Choice {
  named: FindingName[];
  checks: CheckName[];
  /** Absent: all of them. */
  namespace?: string;
}

interface Reading {
  stateOf(name: FindingName): FindingState;
  /** The chosen checks' findings, within `-n` and `-l`. */
  chosen: FindingName[];
  gaps: string[];
}

/** As in kubectl, claims are chosen in the context's namespace, and PVs and volumes have none. A UID needs none. */
function choose(words: string[], options: FixOptions, access: Access): Choice {
  const { check, selector, allNamespaces, namespace } = options;
  if ((check === undefined) === (words.length === 0))
    throw new InputError(
      'give findings as CHECK/UID, as stowage audit prints them, or else --check NAME for all of one check',
    );
  if (selector !== undefined && (check === undefined || options.undo))
    throw new InputError('-l narrows --check, and is not for named findings or --undo');
  const named = [...new Set(words)].map(parseFinding);
  if (check === undefined) return { named, checks: [...new Set(named.map((each) => each.check))], namespace };
  const only = parseCheck(check);
  const isNamespaced = CLAIM_CHECKS.includes(only) && !allNamespaces;
  return { named, checks: [only], namespace: isNamespaced ? access.namespace : namespace };
}

/** A deleted namespace leaves volumes behind, which `-n` can still choose. */
const isUnknownNamespace = ({ namespaces, pvs, ebs }: Inventory, name: string): boolean =>
  namespaces?.has(name) === false &&
  !pvs?.values().some(({ claim }) => claim?.namespace === name) &&
  !ebs?.volumes.values().some(({ claimNamespace }) => claimNamespace === name);

function readingsFor({ kube, fixes }: FixScope, site: Site, choice: Choice, options: FixOptions): Readings<Reading> {
  const prices = loadPrices(options.prices);
  const within: Scope = { namespace: choice.namespace, requirements: parseSelector(options.selector), by: 'namespace' };
  // `idle-claim` says what names a claim that is no longer unused. A volume's user may be in any namespace.
  const removesClaims = choice.checks.some((check) => REMOVING_CLAIMS.includes(check));
  const checks: CheckName[] = removesClaims ? [...choice.checks, 'idle-claim'] : choice.checks;
  const namespace = choice.checks.every((check) => CLAIM_CHECKS.includes(check)) ? choice.namespace : undefined;
  return new Readings(async () => {
    const request = { kube, site, namespace, labelKeys: labelKeysOf(within), checks, progress: () => {} };
    const { inventory, results } = await examine(request, { prices, fixes, stuckAfter: options.stuckAfter });
    if (choice.namespace && isUnknownNamespace(inventory, choice.namespace))
      throw new InputError(`there is no namespace ${choice.namespace}`);
    const isChosen = ({ check }: { check: CheckName }): boolean => choice.checks.includes(check);
    return {
      stateOf: findingStates(inventory, results, options.aws),
      chosen: results.findings.filter((each) => isChosen(each) && groupIn(within, inventory, each) !== undefined),
      gaps: results.skipped.filter(isChosen).map(({ reason }) => reason),
    };
  }, systemClock);
}

/** Like the audit, takes only what two readings both show. A finding that no change can mend is counted, and left. */
async function findAll(readings: Readings<Reading>): Promise<{ names: FindingName[]; notes: string[] }> {
  const first = new Set((await readings.next()).chosen.map(nameOf));
  if (first.size === 0) return { names: [], notes: [] };
  await systemClock.sleep(BETWEEN_READINGS);
  const { chosen } = await readings.next();
  const confirmed = chosen.filter((each) => first.has(nameOf(each)));
  const names = confirmed.filter((each) => 'remedy' in each);
  const left = confirmed.length - names.length;
  return { names, notes: left > 0 ? [`For ${left} more no change is safe: stowage audit says why.`] : [] };
}

async function retain({ kube }: FixScope, { pv: known }: Retain): Promise<string> {
  const pv = await kube.get(persistentVolumes, known);
  const patch = { spec: { persistentVolumeReclaimPolicy: 'Retain' } };
  if (!pv || !(await kube.update(persistentVolumes, pv, () => patch)))
    throw new Refusal(`The PV ${known.name} has just been deleted`);
  return `The PV ${known.name} has the reclaim policy Retain`;
}

/** A remedy's steps in words, and the function that takes them and says what came of it. */
function workFor(scope: FixScope, remedy: Remedy): { steps: string[]; run(job: Job): Promise<string> } {
  switch (remedy.action) {
    case 'remove-claim':
      return { steps: planRemoveClaim(remedy), run: (job) => removeClaim(scope, remedy, job) };
    case 'delete-volume':
      return { steps: planDeleteVolume(remedy), run: (job) => deleteVolume(scope, remedy, job) };
    case 'change-type':
      return { steps: planChangeType(remedy), run: () => changeType(scope, remedy) };
    case 'retain':
      return { steps: [`Set the PV ${remedy.pv.name} to Retain`], run: () => retain(scope, remedy) };
  }
}

/** The result for a finding that is already fixed, or whose fix is refused. */
async function withoutWork(
  scope: FixScope,
  name: FindingName,
  current: FindingState & { why: string },
): Promise<Result> {
  const about = { finding: nameOf(name), object: current.object };
  const wasVolume = current.is === 'absent' && name.check.endsWith('-volume') && name.check !== 'shared-volume';
  const snapshot = wasVolume && (await (async () => lastSnapshotFor(scope.ec2(), about.finding))().catch(() => {}));
  if (snapshot) return { ...about, outcome: 'unchanged', message: `It is gone. Its last snapshot is ${snapshot}` };
  return { ...about, outcome: current.is === 'done' ? 'unchanged' : 'refused', message: current.why };
}

async function fixOne(
  scope: FixScope,
  readings: Readings<Reading>,
  name: FindingName,
  current: FindingState,
  yes?: boolean,
): Promise<Result> {
  if ('why' in current) return withoutWork(scope, name, current);
  const about = { finding: nameOf(name), object: current.object };
  if (current.is === 'going') {
    if (!yes) return { ...about, outcome: 'planned', message: 'It is Terminating', steps: ['Wait for it to go'] };
    await awaitRemoval(scope, current.claim);
    return { ...about, outcome: 'done', message: 'It has gone, and its volume is kept' };
  }
  const { remedy, message, saving } = current;
  const { steps, run } = workFor(scope, remedy);
  const monthlyUsd = saving && rounded(saving);
  if (!yes) return { ...about, outcome: 'planned', message, steps, monthlyUsd };
  const job: Job = {
    name: about.finding,
    progress: (text) => console.error(plain(`${about.object}: ${text}`)),
    async checkAgain() {
      const now = (await readings.next()).stateOf(name);
      if (now.is === 'due' && isDeepStrictEqual(now.remedy, remedy)) return;
      throw new Refusal('why' in now ? now.why : 'It has changed meanwhile');
    },
  };
  return { ...about, outcome: 'done', message: await run(job), monthlyUsd };
}

export async function fix(words: string[], options: FixOptions): Promise<Report> {
  keepHeapSmall();
  keepYoungGenerationSmall();
  const access = openToChange(options);
  const choice = choose(words, options, access);
  const site = await openSite(access, options);
  const scope = openFixScope(access, site, new FixCommands(access.clusterFlags, checkFlagsOf(options)));
  const isNarrowed = choice.namespace && !options.namespace;
  const where = isNarrowed ? [`Only the context's namespace, ${choice.namespace}, was looked at. -A takes all.`] : [];
  if (options.undo) return reportOn(access.context, await undoAll(scope, choice, options.yes), where);

  const readings = readingsFor(scope, site, choice, options);
  const { names, notes } = choice.named.length > 0 ? { names: choice.named, notes: [] } : await findAll(readings);
  const first = await readings.fresh();
  const items = names.map((name) => ({ name, finding: nameOf(name), object: first.stateOf(name).object }));
  const results = options.yes
    ? await carryOut(items, async ({ name }) =>
        fixOne(scope, readings, name, (await readings.fresh()).stateOf(name), true),
      )
    : await Promise.all(names.map((name) => fixOne(scope, readings, name, first.stateOf(name))));
  return reportOn(access.context, results, [...notes, ...where], choice.named.length > 0 ? [] : first.gaps);
}
