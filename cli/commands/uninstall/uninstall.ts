import { isDeepStrictEqual } from 'node:util';
import { loadPvSaveCommands } from '../../../functions/pv-save/api.ts';
import type { HoldEnding } from '../../../functions/trash/api.ts';
import { handBack } from '../../../lib/adoption/hand-over.ts';
import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { type CommonOptions, count, NOT_CONFIRMED, type Report, section } from '../../../lib/commands/format.ts';
import { Skipped } from '../../../lib/commands/skipped.ts';
import { InputError } from '../../../lib/errors.ts';
import type { MergePatch } from '../../../lib/kube/client.ts';
import { removingAnnotations, removingFinalizer } from '../../../lib/kube/finalizers.ts';
import { isTerminating, type KubeObject } from '../../../lib/kube/objects.ts';
import { bind, uninstalledUid } from '../../../lib/ledger/binding.ts';
import { NotInstalledError } from '../../target/deployment.ts';
import type { ServeDevLedger } from '../../target/dev-session.ts';
import { type Access, type Binding, openToChange, type Target } from '../../target/target.ts';
import { handOverOf } from '../adoption/hand-over.ts';
import { strayLeaseSteps } from '../adoption/stray-leases.ts';
import { type DevObjects, findDevObjects, removeDevObjects } from './dev-objects.ts';
import { describeEnding, endHolds, removeHoldObjects } from './holds.ts';
import { type Installation, openInstallation } from './installation.ts';
import { nextSteps } from './next-steps.ts';
import { nameOf, type Plan, planUninstall, type Removal } from './plan.ts';

export interface UninstallOptions extends CommonOptions {
  yes?: boolean;
  keepFinalizers?: boolean;
  stateDir?: string;
  trash?: HoldEnding;
}

/** Functions cache the cluster's binding for 5 s. By this time after a halt, any work that began has a ledger entry. */
const HALT_DELAY = 7 * SECOND;
const DELETION_TIMEOUT = 2 * MINUTE;
const PARALLEL_WRITES = 10;

const deletions = ({ removable }: DevObjects): string[] => removable.map((own) => `Delete ${nameOf(own)}`);

function actionsOf({ target, served }: Installation, { webhooks, finalizers, adopted, holdObjects }: Plan): string[] {
  const groups = Map.groupBy(finalizers, ({ finalizer, resource }) => `${finalizer.name} ${resource.kind}`);
  return [
    ...adopted.map(({ name }) => `Release ${name} to its sidecars`),
    ...(served ? [`Halt the functions' work on "${target.cluster}"`] : []),
    ...[...holdObjects, ...webhooks].map((found) => `Delete ${nameOf(found)}`),
    ...[...groups.values()].flatMap(([first, ...rest]) =>
      first ? [`Remove the finalizer ${first.finalizer.name} from ${count(rest.length + 1, first.resource.kind)}`] : [],
    ),
  ];
}

function refusal({ served, stopped }: Installation, endedHolds: boolean): string {
  const refused = endedHolds ? 'The holds were ended, and the rest was refused.' : 'Refused, and nothing was changed.';
  if (stopped) return `${refused} Start stowage dev again, so that the work can finish.`;
  const hint = served
    ? 'stowage explain says more about each.'
    : 'The cluster is halted: stowage rebind lets the work finish.';
  return `${refused} ${hint}`;
}

/** Stops the functions, which would put the finalizers back. If work began just before, the halt is undone. */
async function halt({ target, progress }: Installation, binding: Binding, replan: () => Promise<Plan>): Promise<Plan> {
  const { table, cluster, clock } = target;
  const halted = uninstalledUid(binding.liveUid);
  if (!(await bind(table, cluster, halted, binding.boundUid)))
    throw new InputError('the binding has just changed. Try again');
  progress(`Cluster "${cluster}" is halted. If this command is interrupted, stowage rebind resumes it.`);
  let plan: Plan | undefined;
  try {
    await clock.sleep(HALT_DELAY);
    plan = await replan();
    return plan;
  } finally {
    if (plan?.blockers.length !== 0) await bind(table, cluster, binding.liveUid, halted);
  }
}

/** Ends the holds, and waits for the functions to delete the volumes that were purged. */
async function emptyTrash(
  { target, served }: Installation,
  how: HoldEnding,
  replan: () => Promise<Plan>,
): Promise<Plan> {
  const { clock } = target;
  await endHolds(target, how);
  for (const deadline = clock.now() + DELETION_TIMEOUT; ; await clock.sleep(SECOND)) {
    const plan = await replan();
    if (plan.blockers.length === 0 || !served || clock.now() > deadline) return plan;
  }
}

/** Releases the adopted drivers before the halt, so that the functions can finish their calls to them. */
async function stopServing(installation: Installation, plan: Plan, replan: () => Promise<Plan>): Promise<Plan> {
  const { target, served, progress } = installation;
  await Promise.all(plan.adopted.map((driver) => handBack(handOverOf(target, driver))));
  for (const { name } of plan.adopted) progress(`The sidecars may lead ${name}.`);
  return served ? { ...(await halt(installation, served, replan)), adopted: plan.adopted } : plan;
}

const specOf = (object: KubeObject & { spec?: unknown }): unknown => object.spec;

export function removalPatch({ object, finalizer }: Removal, current: KubeObject): MergePatch | undefined {
  // Deleted or changed since the plan was made, so it may be in use, or due to lose its volume. The next plan judges it.
  const isAsPlanned = isTerminating(object) && isDeepStrictEqual(specOf(object), specOf(current));
  if (isTerminating(current) && !isAsPlanned) return undefined;
  const patch = removingFinalizer(current, finalizer.name);
  const marks = removingAnnotations(current, finalizer.annotations ?? []);
  return patch && { metadata: { ...patch.metadata, ...marks?.metadata } };
}

async function removeFinalizer({ kube }: Target, removal: Removal): Promise<void> {
  const { resource, object, finalizer } = removal;
  const { annotations = [] } = finalizer;
  const ready = isTerminating(object)
    ? await kube.update(resource, object, (current) => removingAnnotations(current, annotations))
    : object;
  if (ready) await kube.update(resource, ready, (current) => removalPatch(removal, current));
}

/** One object that refuses its change stops none of the others. Returns what is left, and why. */
async function carryOut(target: Target, plan: Plan, replan: () => Promise<Plan>): Promise<string[]> {
  const { kube } = target;
  const failures = new Skipped();
  for (const webhook of plan.webhooks) {
    await failures.or(undefined, nameOf(webhook), () => kube.delete(webhook.resource, webhook.object));
  }
  const remove = (removal: Removal): Promise<unknown> =>
    failures.or(undefined, nameOf(removal), () => removeFinalizer(target, removal));
  const pending = [...plan.finalizers];
  while (pending.length > 0) await Promise.all(pending.splice(0, PARALLEL_WRITES).map(remove));
  const [first] = plan.holdObjects;
  if (first) await failures.or(undefined, nameOf(first), () => removeHoldObjects(target, plan.holdObjects));
  const after = await replan();
  const remaining = [...after.webhooks, ...after.finalizers, ...after.holdObjects].map(nameOf);
  const withReason = (name: string): string => failures.notes.find((note) => note.startsWith(`${name}: `)) ?? name;
  return [...new Set([...after.blockers, ...remaining.map(withReason)])];
}

interface Summary {
  cluster?: string;
  blockers: string[];
  actions: string[];
  next: string[];
}

function proposal(title: string, summary: Summary, lastLine: string): Report {
  const { actions, blockers, next } = summary;
  return {
    data: { ...summary, uninstalled: false },
    lines: [
      title,
      ...section('It would', actions),
      ...section('In the way', blockers),
      ...section('Afterwards', next),
      '',
      lastLine,
    ],
    failed: blockers.length > 0,
  };
}

function result(title: string, summary: Summary, left: string[]): Report {
  return {
    data: { ...summary, uninstalled: left.length === 0, left },
    lines: [
      title,
      ...section(left.length > 0 ? 'Tried' : 'Done', summary.actions),
      ...section('Still there, so run it again', left),
      ...section('Left for you to do', summary.next),
    ],
    failed: left.length > 0,
  };
}

/** With no ConfigMap, there may still be what an interrupted start or an earlier uninstall of dev left. */
async function removeLeftovers({ kube, server }: Access, notInstalled: Error, yes?: boolean): Promise<Report> {
  const own = await findDevObjects(kube);
  if (own.removable.length + own.kept.length === 0) throw notInstalled;
  const title = `Removing what stowage dev left in the cluster at ${server}`;
  const summary = { blockers: [], actions: deletions(own), next: own.kept };
  return yes ? result(title, summary, await removeDevObjects(kube, own)) : proposal(title, summary, NOT_CONFIRMED);
}

export async function uninstall(options: UninstallOptions, serveLedger: ServeDevLedger): Promise<Report> {
  const access = openToChange(options);
  const installation = await openInstallation(access, options.stateDir, serveLedger).catch((error: unknown) => {
    if (error instanceof NotInstalledError) return error;
    throw error;
  });
  if (installation instanceof NotInstalledError) return removeLeftovers(access, installation, options.yes);
  return uninstallFrom(installation, options);
}

export async function uninstallFrom(installation: Installation, options: UninstallOptions): Promise<Report> {
  const { target, dev, entries } = installation;
  const { kube, skipped } = target;
  const none: DevObjects = { removable: [], kept: [] };
  const own = await skipped.or(none, "stowage dev's objects cannot be read", () => findDevObjects(kube));
  const handOver = Boolean(options.keepFinalizers);
  const replan = (): Promise<Plan> => planUninstall(target, { entries, handOver });
  const { trash, yes } = options;
  let plan = await planUninstall(target, { entries, handOver, endsHolds: trash !== undefined });
  if (dev) plan.blockers.push(...skipped.notes);
  const ending = trash && plan.held.length > 0 ? [describeEnding(plan.held, trash)] : [];
  const endsHolds = trash && yes && ending.length > 0 && plan.blockers.length === 0;
  if (endsHolds) plan = await emptyTrash(installation, trash, replan);
  if (yes && plan.blockers.length === 0) plan = await stopServing(installation, plan, replan);

  const leftBehind = await (await loadPvSaveCommands()).vanishedLeftBehind(target);
  const title = `Uninstalling Stowage from cluster "${target.cluster}" at ${target.server}`;
  const summary = {
    cluster: target.cluster,
    blockers: plan.blockers,
    actions: [...ending, ...actionsOf(installation, plan), ...deletions(own)],
    next: [...(await strayLeaseSteps(target)), ...nextSteps(installation), ...own.kept, ...leftBehind],
  };
  if (plan.blockers.length > 0) return proposal(title, summary, refusal(installation, Boolean(endsHolds)));
  if (!yes) return proposal(title, summary, NOT_CONFIRMED);

  const left = await carryOut(target, plan, replan);
  if (left.length > 0 || own.removable.length === 0) return result(title, summary, left);
  // They are looked at again, since a user may have put something in the namespace or a CRD during the halt.
  return result(title, summary, await removeDevObjects(kube, await findDevObjects(kube)));
}
