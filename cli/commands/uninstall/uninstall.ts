import { CLONE, RESTORE } from '../../../functions/pv-save/source.ts';
import { SOURCE_HOLD } from '../../../functions/pv-save/source-guard.ts';
import { SECOND } from '../../../lib/clock.ts';
import { NATIVE_EBS } from '../../../lib/config/driver.ts';
import { InputError } from '../../../lib/errors.ts';
import type { MergePatch } from '../../../lib/kube/client.ts';
import { removingFinalizer } from '../../../lib/kube/finalizers.ts';
import { isTerminating, type KubeObject } from '../../../lib/kube/objects.ts';
import { bind } from '../../../lib/ledger/binding.ts';
import { nodeDriverOf, PROVISIONED_BY } from '../../../lib/volumes/ownership.ts';
import { type CommonOptions, count, NOT_CONFIRMED, type Report, section } from '../report.ts';
import { type Binding, openTarget, readBinding, type Target, uninstalledUid } from '../target.ts';
import { type Hold, nameOf, type Plan, planUninstall } from './plan.ts';

export interface UninstallOptions extends CommonOptions {
  yes?: boolean;
  keepFinalizers?: boolean;
}

/** A function trusts the binding for 5 s, and then needs a moment to take a lease, which shows in the ledger. */
const HALT_DELAY = 7 * SECOND;
const PARALLEL_WRITES = 10;

function actionsOf({ cluster }: Target, binding: Binding, { webhooks, finalizers }: Plan): string[] {
  const groups = Map.groupBy(finalizers, ({ finalizer, resource }) => `${finalizer} ${resource.kind}`);
  return [
    ...(isServed(binding) ? [`Halt the functions' work on "${cluster}"`] : []),
    ...webhooks.map((webhook) => `Delete ${nameOf(webhook)}`),
    ...[...groups.values()].flatMap(([first, ...rest]) =>
      first ? [`Remove the finalizer ${first.finalizer} from ${count(rest.length + 1, first.resource.kind)}`] : [],
    ),
  ];
}

const isServed = ({ state }: Binding): boolean => state === 'bound' || state === 'unbound';

function nextSteps({ cluster, settings }: Target): string[] {
  const builtins = "Turn Kubernetes' protection and quota controllers and their admission plugins back on";
  const csi = [...settings.drivers.keys()].filter((driver) => driver !== NATIVE_EBS);
  const native =
    `Hand the volumes of ${NATIVE_EBS} to the stock sidecars, or none is deleted: annotate each PV with ` +
    `${PROVISIONED_BY}=${nodeDriverOf(NATIVE_EBS)}, give its claim's volume.kubernetes.io/storage-provisioner ` +
    'the same value, and replace their StorageClasses';
  return [
    ...(settings.builtins ? [] : [`${builtins}: until then nothing protects storage in use or enforces quotas`]),
    ...(csi.length > 0 ? [`Run the stock provisioner and resizer for ${csi.join(', ')}, or no volume is deleted`] : []),
    ...(settings.drivers.has(NATIVE_EBS) ? [native] : []),
    `Uninstall the Helm chart, and take "${cluster}" out of the stack's settings or remove the stack`,
    'Delete the CRDs storageclients.stowage.dev and sharedquotas.stowage.dev, which Helm leaves',
  ];
}

/** The functions would put the finalizers back. Work that began just before the halt undoes it. */
async function halt(target: Target, binding: Binding, replan: () => Promise<Plan>): Promise<Plan> {
  const { table, cluster, clock } = target;
  const halted = uninstalledUid(binding.liveUid);
  if (!(await bind(table, cluster, halted, binding.boundUid)))
    throw new InputError('the binding has just changed. Try again');
  let plan: Plan | undefined;
  try {
    await clock.sleep(HALT_DELAY);
    plan = await replan();
    return plan;
  } finally {
    if (plan?.blockers.length !== 0) await bind(table, cluster, binding.liveUid, halted);
  }
}

function release({ object, finalizer }: Hold, current: KubeObject): MergePatch | undefined {
  // Deleted since the plan was made, so it may be in use. The next plan judges it.
  if (isTerminating(current) && !isTerminating(object)) return undefined;
  const patch = removingFinalizer(current, finalizer);
  const source = [CLONE, RESTORE].some((kind) => kind.finalizer === finalizer);
  return patch && source ? { metadata: { ...patch.metadata, annotations: { [SOURCE_HOLD]: null } } } : patch;
}

async function carryOut({ kube }: Target, plan: Plan, replan: () => Promise<Plan>): Promise<Plan> {
  for (const { resource, object } of plan.webhooks) await kube.delete(resource, object);
  const pending = [...plan.finalizers];
  while (pending.length > 0) {
    const some = pending.splice(0, PARALLEL_WRITES);
    await Promise.all(some.map((hold) => kube.update(hold.resource, hold.object, (current) => release(hold, current))));
  }
  return replan();
}

export async function uninstall(options: UninstallOptions): Promise<Report> {
  const target = await openTarget(options);
  const binding = await readBinding(target);
  const replan = (): Promise<Plan> => planUninstall(target, binding, Boolean(options.keepFinalizers));
  let plan = await replan();
  if (options.yes && plan.blockers.length === 0 && isServed(binding)) plan = await halt(target, binding, replan);

  const { blockers } = plan;
  const actions = actionsOf(target, binding, plan);
  const data = { cluster: target.cluster, uninstalled: false, blockers, actions, next: nextSteps(target) };
  const title = `Uninstalling Stowage from cluster "${target.cluster}" at ${target.server}`;
  if (!options.yes || blockers.length > 0) {
    const refusal = `Refused, and nothing was changed. ${
      isServed(binding)
        ? 'stowage explain says more about each.'
        : 'The cluster is halted: stowage rebind lets the work finish.'
    }`;
    const lines = [
      title,
      ...section('It would', actions),
      ...section('In the way', blockers),
      ...section('Afterwards', data.next),
    ];
    return { data, lines: [...lines, '', blockers.length > 0 ? refusal : NOT_CONFIRMED], failed: blockers.length > 0 };
  }

  const after = await carryOut(target, plan, replan);
  const left = [...new Set([...after.blockers, ...[...after.webhooks, ...after.finalizers].map(nameOf)])];
  return {
    data: { ...data, uninstalled: left.length === 0, left },
    lines: [
      title,
      ...section('Done', actions),
      ...section('Changed meanwhile, so run it again', left),
      ...section('Left for you to do', data.next),
    ],
    failed: left.length > 0,
  };
}
