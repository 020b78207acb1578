import { X509Certificate } from 'node:crypto';
import { enabledControllers, WEBHOOKS } from '../../../functions/index.ts';
import { GUARD, isGuardInEffect } from '../../../functions/trash/api.ts';
import type { Adoptable } from '../../../lib/adoption/election.ts';
import { adoptableDrivers, sidecarsOf, withControllers } from '../../../lib/adoption/election.ts';
import { isLeader, isLost, readLeadership } from '../../../lib/adoption/leadership.ts';
import { readReadiness } from '../../../lib/adoption/readiness.ts';
import { MINUTE } from '../../../lib/clock.ts';
import { servedBy } from '../../../lib/commands/findings.ts';
import { span } from '../../../lib/commands/format.ts';
import type { DriverSettings } from '../../../lib/config/driver.ts';
import { probeTimeout } from '../../../lib/config/driver.ts';
import { SYSTEM_NAMESPACE } from '../../../lib/config/schema.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { type Check, type CheckResult, check, fault, ok } from '../../../lib/health/check.ts';
import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { readAttributesClassVersion, readVersion, whyUnsupported } from '../../../lib/kube/discovery.ts';
import type { KubeObject } from '../../../lib/kube/objects.ts';
import { resource } from '../../../lib/kube/resources.ts';
import { packageFile } from '../../../lib/package-file.ts';
import type { Webhook } from '../../../lib/runtime/webhook.ts';
import { configurationName } from '../../../lib/runtime/webhook.ts';
import { shell } from '../../shell.ts';
import { isLoopback } from '../../target/deployment.ts';
import { describeBreaker, describeOutage, readDriverStatus } from '../../target/drivers.ts';
import type { Target } from '../../target/target.ts';
import { driverSecrets } from './secrets.ts';

type Deployment = KubeObject & { spec: { replicas: number }; status?: { readyReplicas?: number } };
type Configuration = KubeObject & { webhooks?: { clientConfig: { caBundle?: string } }[] };

const deployments = resource<Deployment>('apps/v1', 'Deployment', 'deployments');
const RENEW_WITHIN = 14 * 24 * 60 * MINUTE;
const RIGHTS = 'Run it as a cluster administrator.';
const BRIDGE_LOG = `kubectl -n ${SYSTEM_NAMESPACE} logs deployment/stowage-bridge`;

async function kubernetes({ kube }: Target): Promise<CheckResult> {
  const version = await readVersion(kube);
  const unsupported = whyUnsupported(version);
  if (unsupported) return fault(unsupported, 'Upgrade the cluster.');
  const classes = await readAttributesClassVersion(kube);
  return ok(`${version}, with ${classes ? `VolumeAttributesClass as ${classes}` : 'no VolumeAttributesClass'}`);
}

async function definitions({ kube, settings }: Target): Promise<CheckResult> {
  const own = enabledControllers(settings).flatMap(({ customResources = [] }) =>
    customResources.map((each) => each.resource),
  );
  for (const kind of own) {
    const { value: page } = await kube.pages({ ...kind, optional: true }, { metadataOnly: true }).next();
    if (!page?.resourceVersion)
      return fault(
        `${kind.kind} is not installed`,
        `kubectl apply --server-side --force-conflicts -f ${shell(packageFile('deploy/chart/crds'))}`,
      );
  }
  return ok(own.map(({ kind }) => kind).join(', ') || 'None is needed');
}

async function guard({ kube }: Target): Promise<CheckResult> {
  if (await isGuardInEffect(kube)) return ok('The API server refuses what would end a hold');
  return fault(
    `The policy ${GUARD} or the namespace ${TRASH_NAMESPACE} is missing`,
    'Run helm upgrade, or restart stowage dev.',
  );
}

async function bridge({ kube, deployment }: Target): Promise<CheckResult> {
  const found = await kube.get(deployments, { namespace: SYSTEM_NAMESPACE, name: 'stowage-bridge' });
  if (!found && isLoopback(deployment.sqsEndpoint)) return { result: 'unknown', detail: 'It runs inside stowage dev' };
  if (!found) return fault('There is no Deployment stowage-bridge', 'Install the Helm chart.');
  const ready = found.status?.readyReplicas ?? 0;
  const detail = `${ready} of ${found.spec.replicas} replicas are ready`;
  if (ready > 0 && ready >= found.spec.replicas) return ok(detail);
  return { result: ready > 0 ? 'warning' : 'fault', detail, fix: `See why with ${BRIDGE_LOG}` };
}

function certificateLife({ webhooks = [] }: Configuration): number {
  const bundle = Buffer.from(webhooks[0]?.clientConfig.caBundle ?? '', 'base64').toString();
  const certificates = bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  const ends = certificates.map((pem) => new X509Certificate(pem).validToDate.getTime());
  return ends.length > 0 ? Math.max(...ends) - Date.now() : Infinity;
}

async function webhook({ kube, settings }: Target, hook: Webhook): Promise<CheckResult> {
  const name = configurationName(hook);
  const found = await kube.get<Configuration>(hook.resource, { name });
  const upgrade = "Run helm upgrade with the stack's settings file, or restart stowage dev.";
  if (!hook.enabled(settings))
    return found ? fault(`${name} exists, but the settings turn it off`, upgrade) : ok('Not needed');
  if (!found) return fault(`There is no ${hook.resource.kind} ${name}`, upgrade);
  const failure = await hook.diagnose(kube);
  if (failure)
    return fault(failure, `Check that the API server can reach the bridge and trusts it, then ${BRIDGE_LOG}`);
  const life = certificateLife(found);
  if (life > RENEW_WITHIN) return ok('It answers');
  return {
    result: 'warning',
    detail: `Its certificate authority expires in ${span(life)}`,
    fix: 'Rotate the certificate.',
  };
}

async function driver(target: Target, name: string, settings: DriverSettings): Promise<CheckResult> {
  const { endpoint = '', native } = settings;
  const status = await readDriverStatus(target, name).catch(() => undefined);
  if (status?.outage) {
    const fix = "Check pv-save's role and the KMS keys, or the driver's credentials. Then run stowage resync.";
    return fault(describeOutage(status.outage), fix);
  }
  if (status?.breaker === 'open') {
    const fix = "Read the driver's log. The breaker closes by itself once a call is answered.";
    return fault(`Its circuit breaker is ${describeBreaker(status)}: ${status.lastError}`, fix);
  }
  if (native) return { result: 'unknown', detail: "EC2 is called under the functions' own roles" };
  try {
    const capabilities = await (await target.backend(name)).capabilities(Date.now() + probeTimeout(settings));
    const able = (['create', 'clone', 'restore', 'modify', 'expand'] as const).filter((key) => capabilities[key]);
    return ok(`${endpoint} can ${able.join(', ') || 'do nothing that Stowage needs'}`);
  } catch (error) {
    const fix = `Check that the driver runs, and that drivers.${name}.endpoint and its tls are right.`;
    if (endpoint.startsWith('unix:') || isLoopback(`http://${endpoint}`)) return fault(errorMessage(error), fix);
    const detail = `${endpoint} does not answer this machine: ${errorMessage(error)}`;
    return { result: 'warning', detail, fix: `That is expected outside the functions' network. Otherwise: ${fix}` };
  }
}

async function adoption(target: Target, { name }: Adoptable): Promise<CheckResult> {
  const [leadership, [detail = '']] = await Promise.all([readLeadership(target, name), servedBy(target, name)]);
  const reports = await Promise.all(
    withControllers(target.controllers, sidecarsOf(leadership.provisionerOnly)).map(({ controller }) =>
      readReadiness(target, controller, name),
    ),
  );
  const problem = reports.find((report) => report?.problem)?.problem;
  if (leadership.state === 'unmarked' || leadership.state === 'letting-go') {
    const fix = `Run stowage adopt ${name} --yes, or stowage release ${name} --yes.`;
    return { result: isLost(leadership) ? 'fault' : 'warning', detail, fix };
  }
  if (isLost(leadership)) {
    const fix = `Mend what stopped the functions, and run stowage adopt ${name} --yes. To leave it to the sidecars, run stowage release ${name} --yes.`;
    return fault(problem ? `${detail}: ${problem}` : detail, fix);
  }
  if (leadership.state === 'no-lease')
    return { result: 'warning', detail, fix: `Run stowage adopt ${name} to see which Lease is missing.` };
  if (leadership.unattended)
    return { result: 'warning', detail, fix: "Check that the driver's csi-provisioner and csi-resizer run." };
  if (!problem) return ok(detail);
  const fix = 'Its Leases are not renewed while this lasts.';
  return {
    result: isLeader(leadership) ? 'fault' : 'warning',
    detail: `${detail}. The functions cannot serve it: ${problem}`,
    fix,
  };
}

export function clusterChecks(target: Target): Promise<Check>[] {
  return [
    check('Kubernetes', RIGHTS, () => kubernetes(target)),
    check('CRDs', RIGHTS, () => definitions(target)),
    check('hold guard', RIGHTS, () => guard(target)),
    check('bridge', RIGHTS, () => bridge(target)),
    ...WEBHOOKS.map((hook) => check(`webhook ${hook.name}`, RIGHTS, () => webhook(target, hook))),
    ...adoptableDrivers(target.settings).map((each) =>
      check(`adoption ${each.name}`, RIGHTS, () => adoption(target, each)),
    ),
    ...[...target.settings.drivers].map(([name, own]) =>
      check(`driver ${name}`, RIGHTS, () => driver(target, name, own)),
    ),
    ...[...target.settings.drivers]
      .filter(([, { native }]) => !native)
      .map(([name]) => check(`Secrets of ${name}`, RIGHTS, () => driverSecrets(target.kube, name))),
  ];
}
