import type { V1ResourceAttributes, V1ResourceRule } from '@kubernetes/client-node';
import { type Sidecar, sidecarReplacedBy } from '../adoption/election.ts';
import { type DriverSettings, probeTimeout } from '../config/driver.ts';
import { errorMessage } from '../errors.ts';
import type { Kube } from '../kube/client.ts';
import type { Condition } from '../ledger/table.ts';
import { listNames } from '../list-names.ts';
import { readBreaker } from '../runtime/breaker/breaker.ts';
import type { Controller } from '../runtime/controller.ts';
import type { RbacRule } from '../runtime/permissions.ts';
import type { Cluster, Runtime } from '../runtime/ports.ts';
import type { Message, Probe } from '../runtime/request.ts';
import { abortable } from '../timeouts.ts';
import { findOutage } from './outage.ts';
import { type Problem, probeKey, writeProbeResult } from './probe.ts';

/** Secrets are left out: the operator grants those, and a call that lacks one reports it on its own object. */
function rightsOf(rule: RbacRule): V1ResourceAttributes[] {
  if ('secretsIn' in rule) return [];
  const { resource, subresource, verbs, namespace } = rule;
  const group = resource.apiVersion.includes('/') ? resource.apiVersion.replace(/\/.*/, '') : '';
  return verbs.map((verb) => ({ group, resource: resource.plural, subresource, verb, namespace }));
}

const pathOf = ({ resource, subresource }: V1ResourceAttributes): string =>
  [resource, subresource].filter(Boolean).join('/');
const covers = (names: string[] | undefined, name = ''): boolean =>
  Boolean(names?.includes(name) || names?.includes('*'));

const grants = (rule: V1ResourceRule, right: V1ResourceAttributes): boolean =>
  !rule.resourceNames?.length &&
  covers(rule.verbs, right.verb) &&
  covers(rule.apiGroups, right.group) &&
  covers(rule.resources, pathOf(right));

/** Creates one of the reviews of authorization.k8s.io, and returns its status. */
export async function review<Status>(kube: Kube, kind: string, spec: object): Promise<Status> {
  const apiVersion = 'authorization.k8s.io/v1';
  const path = `/apis/${apiVersion}/${kind.toLowerCase()}s`;
  return (await kube.request<{ status: Status }>({ method: 'POST', path, body: { apiVersion, kind, spec } })).status;
}

/**
 * Returns those of the rules' rights that the caller lacks, as `verb resource`. One request lists what RBAC grants.
 * Another authorizer, such as EKS's access policies, may allow more, so each right that is not listed is asked for.
 */
async function missingRights(kube: Kube, rules: readonly RbacRule[]): Promise<string[]> {
  const { resourceRules } = await review<{ resourceRules?: V1ResourceRule[] | null }>(kube, 'SelfSubjectRulesReview', {
    namespace: 'default',
  });
  const unlisted = rules.flatMap(rightsOf).filter((right) => !resourceRules?.some((rule) => grants(rule, right)));
  const asked = unlisted.map(async (right) => {
    const spec = { resourceAttributes: right };
    const { allowed } = await review<{ allowed: boolean }>(kube, 'SelfSubjectAccessReview', spec);
    return allowed ? [] : [`${right.verb} ${pathOf(right)}`];
  });
  return (await Promise.all(asked)).flat();
}

const MAX_REASON_LENGTH = 512;
const ITEM_PRESENT: Condition = { path: 'pk', is: 'present' };

/** Makes each kind of call that the function's role must allow, on an item that never exists. */
async function tryLedger({ table, cluster }: Cluster, { iam: { ledger = [] } }: Controller): Promise<void> {
  const absent = probeKey(cluster, '#absent');
  const calls = {
    DeleteItem: () => table.delete(absent),
    Query: () => table.query(absent.pk, { prefix: absent.sk }),
    UpdateItem: () => table.update(absent, [{ path: 'v', remove: true }], ITEM_PRESENT),
  };
  await Promise.all(ledger.map((action) => calls[action]()));
}

async function tryRights({ kube }: Cluster, { rbac }: Controller): Promise<void> {
  const missing = await missingRights(kube, rbac);
  if (missing.length > 0) throw new Error(`it may not ${listNames(missing)}`);
}

async function tryDriver(
  cluster: Cluster,
  { calls }: Sidecar,
  driver: string,
  settings: DriverSettings,
): Promise<void> {
  // A driver that has sidecars is probed with each renewal of its Leases.
  if (!settings.sidecars)
    await (await cluster.backend(driver)).probe(calls, cluster.clock.now() + probeTimeout(settings));
  if (calls !== 'provision') return;
  // A driver can pass its probe and still deny every real create.
  const { state } = await readBreaker(cluster, driver);
  const outage = state?.denials && (await findOutage(cluster, driver, settings, state));
  if (outage) throw new Error(`every create fails: ${outage.cause}`);
}

/** Answers a probe by trying, under the controller's own identity, all that its work needs. It changes no object. */
export async function findProblems(
  runtime: Runtime,
  controller: Controller,
  clusterName: string,
  signal: AbortSignal,
): Promise<Problem[]> {
  const problems: Problem[] = [];
  const attempt = <T>(check: Problem['check'], run: () => Promise<T>, prefix = ''): Promise<T | undefined> =>
    abortable(run, signal).catch((error: unknown) => {
      problems.push({ check, reason: (prefix + errorMessage(error)).slice(0, MAX_REASON_LENGTH) });
      return undefined;
    });
  const cluster = await attempt('cluster', () => runtime.cluster(clusterName));
  if (!cluster) return problems;
  const sidecar = sidecarReplacedBy(controller);
  await Promise.all([
    attempt('ledger', () => tryLedger(cluster, controller)),
    attempt('rights', () => tryRights(cluster, controller)),
    ...[...cluster.settings.drivers].map(
      ([name, settings]) =>
        sidecar && attempt('driver', () => tryDriver(cluster, sidecar, name, settings), `${name}: `),
    ),
  ]);
  return problems;
}

/** Writes the answer to a probe to the ledger, where the next sweep reads it. */
export async function runProbe(
  runtime: Runtime,
  controller: Controller,
  { cluster, sentAt }: Message<Probe>,
  signal: AbortSignal,
): Promise<void> {
  const answeredAt = runtime.clock.now();
  const problems = await findProblems(runtime, controller, cluster, signal);
  await writeProbeResult(runtime.table, probeKey(cluster, controller.name), { sentAt, answeredAt, problems });
}
