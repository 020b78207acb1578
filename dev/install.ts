import { globSync, readFileSync } from 'node:fs';
import { parseAllDocuments } from 'yaml';
import {
  DEPLOYMENT_CONFIG_MAP,
  DEV_CLASS,
  DEV_LABELS,
  DEV_VIEW_ROLE,
  madeByDev,
  STATE_DIRECTORY,
  VERSION_LABEL,
} from '../cli/target/ownership.ts';
import { CUSTOM_RESOURCES } from '../functions/index.ts';
import { GUARD, GUARD_BINDING, GUARD_POLICY, isGuardInEffect } from '../functions/trash/api.ts';
import { DIRECTORY_DRIVER } from '../lib/config/driver.ts';
import { SYSTEM_NAMESPACE } from '../lib/config/schema.ts';
import { TRASH_NAMESPACE } from '../lib/hold/names.ts';
import { DEFAULT_CLASS, isDefaultClass } from '../lib/kube/claims.ts';
import type { Kube } from '../lib/kube/client.ts';
import { ignoreAlreadyExists } from '../lib/kube/errors.ts';
import type { CustomResourceDefinition, Draft } from '../lib/kube/objects.ts';
import {
  admissionPolicies,
  clusterRoles,
  configMaps,
  definitions,
  groupOf,
  namespaces,
  policyBindings,
  storageClasses,
} from '../lib/kube/resources.ts';
import { ownVersion, packageFile } from '../lib/package-file.ts';
import { until } from '../lib/until.ts';

export async function installDefinition(kube: Kube, manifest: Draft<CustomResourceDefinition>): Promise<void> {
  const { name } = (await kube.apply(definitions, { ...manifest })).metadata;
  await until(`the CRD ${name}`, async () => {
    const conditions = (await kube.get(definitions, { name }))?.status?.conditions;
    return conditions?.some(({ type, status }) => type === 'Established' && status === 'True');
  });
}

/** Resolves once the API server enforces the guard, which it shows by refusing to delete the trash's namespace. */
async function installGuard(kube: Kube): Promise<void> {
  const metadata = { name: GUARD, labels: DEV_LABELS };
  await kube.create(namespaces, { metadata: { ...metadata, name: TRASH_NAMESPACE } }).catch(ignoreAlreadyExists);
  await kube.apply(admissionPolicies, { metadata, spec: GUARD_POLICY });
  await kube.apply(policyBindings, { metadata, spec: GUARD_BINDING });
  await until(`the policy ${GUARD}`, () => isGuardInEffect(kube));
}

/** As with the chart, whoever may view a namespace may read what Stowage shows it. */
async function installViewRole(kube: Kube): Promise<void> {
  const labels = { ...DEV_LABELS, 'rbac.authorization.k8s.io/aggregate-to-view': 'true' };
  const rules = CUSTOM_RESOURCES.filter(({ derived }) => derived).map(({ resource: kind }) => ({
    apiGroups: [groupOf(kind)],
    resources: [kind.plural],
    verbs: ['get', 'list', 'watch'],
  }));
  await kube.apply(clusterRoles, { metadata: { name: DEV_VIEW_ROLE, labels }, rules });
}

/** Creates the namespaces, the guard of held volumes, the tenants' role and the chart's CRDs. Those that someone else made are used as they are. */
export async function installBasics(kube: Kube): Promise<void> {
  await kube
    .create(namespaces, { metadata: { name: SYSTEM_NAMESPACE, labels: DEV_LABELS } })
    .catch(ignoreAlreadyExists);
  const manifests: CustomResourceDefinition[] = globSync('*.yaml', { cwd: packageFile('deploy/chart/crds') })
    .flatMap((file) => parseAllDocuments(readFileSync(packageFile('deploy/chart/crds', file), 'utf8')))
    .map((document) => document.toJS());
  await Promise.all([
    installGuard(kube),
    installViewRole(kube),
    ...manifests.map(async ({ metadata, ...manifest }) => {
      const existing = await kube.get(definitions, metadata);
      if (existing && !madeByDev(existing)) return;
      await installDefinition(kube, {
        ...manifest,
        metadata: { ...metadata, labels: { ...metadata.labels, ...DEV_LABELS } },
      });
    }),
  ]);
}

/**
 * Creates the directory driver's class. It is the default only in a cluster that dev started: in any other, claims
 * that wait for a default class would bind to folders on this machine. Returns false if the name is another driver's.
 */
export async function installStorageClass(kube: Kube, { ownCluster }: { ownCluster: boolean }): Promise<boolean> {
  const classes = await kube.list(storageClasses);
  const existing = classes.find(({ metadata }) => metadata.name === DEV_CLASS);
  if (!existing) {
    const isDefault = ownCluster && !classes.some(isDefaultClass);
    const metadata = { name: DEV_CLASS, labels: DEV_LABELS, annotations: { [DEFAULT_CLASS]: String(isDefault) } };
    await kube
      .create(storageClasses, { metadata, provisioner: DIRECTORY_DRIVER, allowVolumeExpansion: true })
      .catch(ignoreAlreadyExists);
    return true;
  }
  return existing.provisioner === DIRECTORY_DRIVER;
}

/** What the `stowage` commands need to know of a cluster's deployment. The chart's ConfigMap holds the same keys. */
export function deploymentData(cluster: string, env: Record<string, string>, settings: string): Record<string, string> {
  return {
    cluster,
    region: env.AWS_REGION ?? '',
    table: env.STOWAGE_TABLE ?? '',
    queuePrefix: env.STOWAGE_QUEUE_PREFIX ?? '',
    sqsEndpoint: env.AWS_ENDPOINT_URL_SQS ?? '',
    dynamodbEndpoint: env.AWS_ENDPOINT_URL_DYNAMODB ?? '',
    'stowage.yaml': settings,
  };
}

export async function publishDeployment(
  kube: Kube,
  data: Record<string, string>,
  stateDirectory: string,
): Promise<void> {
  const labels = { ...DEV_LABELS, [VERSION_LABEL]: ownVersion() };
  const metadata = { ...DEPLOYMENT_CONFIG_MAP, labels, annotations: { [STATE_DIRECTORY]: stateDirectory } };
  await kube.apply(configMaps, { metadata, data });
}
