import { namesOf, stackFunctions } from '../../../../deploy/stack/functions.ts';
import { functionId } from '../../../../deploy/stack/names.ts';
import { CONTROLLERS } from '../../../../functions/index.ts';
import { type ClusterSettings, isEnabled } from '../../../../lib/config/schema.ts';
import { errorMessage } from '../../../../lib/errors.ts';
import { type CheckResult, fault, warning } from '../../../../lib/health/check.ts';
import { readReport } from '../../../../lib/health/report.ts';
import { lazyTable } from '../../../../lib/hosts/lambda/client-ports.ts';
import { clusterCredentials } from '../../../../lib/kube/access.ts';
import { Kube } from '../../../../lib/kube/client.ts';
import { Connection } from '../../../../lib/kube/transport.ts';
import { boundUid, clusterUid, uninstalledUid } from '../../../../lib/ledger/binding.ts';
import type { Controller } from '../../../../lib/runtime/controller.ts';
import { admissionFunction, configurationName } from '../../../../lib/runtime/webhook.ts';
import { type Access, openAccess, type Target, targetOf } from '../../../target/target.ts';
import { findLeftovers, type Leftover } from '../../uninstall/leftovers.ts';
import { clientOptions, type FoundStack } from '../aws-stack.ts';
import type { Plan } from '../plan.ts';

/** As a function logs in to EKS, but under the deployer's own identity. */
async function throughEks({ region }: Plan, settings: ClusterSettings): Promise<Access> {
  const eks = settings.eks && { ...settings.eks, region: settings.eks.region ?? region };
  const credentials = await clusterCredentials({ ...settings, eks }, 'cli');
  const { server } = credentials;
  const kube = new Kube(new Connection(credentials).transport);
  return { kube, server, context: server, kubeconfigCluster: '', clusterFlags: [], namespace: 'default' };
}

/** Tries EKS and then each kubectl context, and takes the first that leads to the cluster whose kube-system has `uid`. */
async function reachCluster(
  plan: Plan,
  settings: ClusterSettings,
  uid: string,
  contexts: string[] | undefined,
): Promise<Target> {
  const logins = [
    ...(settings.eks ? [{ name: 'your AWS credentials', open: () => throughEks(plan, settings) }] : []),
    ...(contexts ?? [undefined]).map((context) => ({
      name: context ? `the context ${context}` : "kubectl's current context",
      open: async () => openAccess({ context }),
    })),
  ];
  const failures: string[] = [];
  for (const { name, open } of logins) {
    try {
      const access = await open();
      if ((await clusterUid(access.kube)) === uid) return await targetOf(access);
      failures.push(`${name}: it leads to another cluster`);
    } catch (error) {
      failures.push(`${name}: ${errorMessage(error).split('\n')[0]}`);
    }
  }
  throw new Error(failures.join('; '));
}

const keepsFunction = ({ config }: Plan, functionName: string): boolean =>
  namesOf(stackFunctions(config)).includes(functionName);

/** The API server would go on calling a webhook whose function is gone, until the chart is upgraded. */
async function strandedWebhook(plan: Plan, { kube }: Target, { webhook }: Controller): Promise<Leftover[]> {
  if (!webhook?.failsClosed || keepsFunction(plan, admissionFunction(webhook))) return [];
  const name = configurationName(webhook);
  if (!(await kube.get(webhook.resource, { name }))) return [];
  const what = `the webhook ${name} is still registered, and would refuse every request without its function`;
  return [{ what, remedy: `Run kubectl delete ${webhook.resource.plural} ${name}` }];
}

async function checkCluster(
  plan: Plan,
  name: string,
  settings: ClusterSettings,
  off: Controller[],
  contexts: string[] | undefined,
): Promise<CheckResult[]> {
  const table = lazyTable('cli', `${plan.stackName}-ledger`, clientOptions(plan.region));
  const [uid, report] = await Promise.all([boundUid(table, name), readReport(table, name)]);
  if (!uid || uid.startsWith(uninstalledUid(''))) return [];
  // The sweep reports on the controllers that are on. One that was off already and keeps its function loses nothing.
  const wereOn = report?.consumers.map(({ controller }) => controller) ?? [];
  const stopping = off.filter(
    (each) => wereOn.length === 0 || wereOn.includes(each.name) || !keepsFunction(plan, each.name),
  );
  if (stopping.length === 0) return [];

  const target = await reachCluster(plan, settings, uid, contexts);
  const results = stopping.map(async (controller) =>
    [...(await findLeftovers(target, controller, settings)), ...(await strandedWebhook(plan, target, controller))].map(
      ({ what, remedy }) =>
        fault(
          `these settings turn ${controller.name} off in "${name}", but ${what}`,
          `${remedy}. Or set concerns: { ${controller.name}: on }`,
        ),
    ),
  );
  return (await Promise.all(results)).flat();
}

/** A cluster that cannot be read stops a deploy only if the settings turn a controller off, and not if a default does. */
function unchecked(name: string, { concerns }: ClusterSettings, off: Controller[], error: unknown): CheckResult {
  const names = off.map((each) => each.name);
  return (names.some((each) => concerns[each] === false) ? fault : warning)(
    `could not check whether "${name}" still needs ${names.join(', ')}: ${errorMessage(error)}`,
    "Give --context with an administrator's context of that cluster",
  );
}

/** Refuses to take a controller from a cluster in which something still waits for it. Only reads. */
export async function checkSwitchedOff(
  plan: Plan,
  stack: FoundStack | undefined,
  contexts?: string[],
): Promise<CheckResult[]> {
  const deployed = CONTROLLERS.filter(({ name }) => stack?.resourceIds.includes(functionId(name)));
  const results = [...plan.config.clusters].map(async ([name, settings]) => {
    const off = deployed.filter((each) => !isEnabled(settings, each.name));
    if (off.length === 0) return [];
    return checkCluster(plan, name, settings, off, contexts).catch((error: unknown) => [
      unchecked(name, settings, off, error),
    ]);
  });
  return (await Promise.all(results)).flat();
}
