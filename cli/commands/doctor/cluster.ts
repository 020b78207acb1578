import { X509Certificate } from 'node:crypto';
import { enabledControllers, WEBHOOKS } from '../../../functions/index.ts';
import { GUARD, isGuardInEffect } from '../../../functions/trash/api.ts';
import { MINUTE } from '../../../lib/clock.ts';
import { span } from '../../../lib/commands/format.ts';
import { SYSTEM_NAMESPACE } from '../../../lib/config/schema.ts';
import { type Check, type CheckResult, check, fault, ok, unknown, warning } from '../../../lib/health/check.ts';
import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { readAttributesClassVersion, readVersion, whyUnsupported } from '../../../lib/kube/discovery.ts';
import type { KubeObject } from '../../../lib/kube/objects.ts';
import { resource } from '../../../lib/kube/resources.ts';
import { packageFile } from '../../../lib/package-file.ts';
import { configurationName, type Webhook } from '../../../lib/runtime/webhook.ts';
import { shell } from '../../shell.ts';
import { isLoopback } from '../../target/deployment.ts';
import type { Target } from '../../target/target.ts';
import { driverSecrets } from './secrets.ts';

type Deployment = KubeObject & { spec: { replicas: number }; status?: { readyReplicas?: number } };
type Configuration = KubeObject & { webhooks?: { clientConfig: { caBundle?: string } }[] };

const deployments = resource<Deployment>('apps/v1', 'Deployment', 'deployments');
const RENEW_WITHIN = 14 * 24 * 60 * MINUTE;
export const RUN_AS_ADMIN = 'Run it as a cluster administrator.';
const BRIDGE_LOG = `kubectl -n ${SYSTEM_NAMESPACE} logs deployment/stowage-bridge`;

async function kubernetes({ kube }: Target): Promise<CheckResult> {
  const version = await readVersion(kube);
  const unsupported = whyUnsupported(version);
  if (unsupported) return fault(unsupported, 'Upgrade the cluster.');
  const classes = await readAttributesClassVersion(kube);
  return ok(`${version}, with ${classes ? `VolumeAttributesClass as ${classes}` : 'no VolumeAttributesClass'}`);
}

async function crds({ kube, settings }: Target): Promise<CheckResult> {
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
  if (!found && isLoopback(deployment.sqsEndpoint)) return unknown('It runs inside stowage dev');
  if (!found) return fault('There is no Deployment stowage-bridge', 'Install the Helm chart.');
  const ready = found.status?.readyReplicas ?? 0;
  const detail = `${ready} of ${found.spec.replicas} replicas are ready`;
  if (ready > 0 && ready >= found.spec.replicas) return ok(detail);
  return (ready > 0 ? warning : fault)(detail, `See why with ${BRIDGE_LOG}`);
}

function timeToExpiry({ webhooks = [] }: Configuration): number {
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
  const timeLeft = timeToExpiry(found);
  if (timeLeft > RENEW_WITHIN) return ok('It answers');
  return warning(`Its certificate authority expires in ${span(timeLeft)}`, 'Rotate the certificate.');
}

export function clusterChecks(target: Target): Promise<Check>[] {
  return [
    check('Kubernetes', RUN_AS_ADMIN, () => kubernetes(target)),
    check('CRDs', RUN_AS_ADMIN, () => crds(target)),
    check('hold guard', RUN_AS_ADMIN, () => guard(target)),
    check('bridge', RUN_AS_ADMIN, () => bridge(target)),
    ...WEBHOOKS.map((hook) => check(`webhook ${hook.name}`, RUN_AS_ADMIN, () => webhook(target, hook))),
    ...[...target.settings.drivers]
      .filter(([, { native }]) => !native)
      .map(([name]) => check(`Secrets of ${name}`, RUN_AS_ADMIN, () => driverSecrets(target.kube, name))),
  ];
}
