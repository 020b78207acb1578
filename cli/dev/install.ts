import { globSync, readFileSync } from 'node:fs';
import { parseAllDocuments } from 'yaml';
import { SYSTEM_NAMESPACE } from '../../lib/config/schema.ts';
import type { Kube } from '../../lib/kube/client.ts';
import { isAlreadyExists } from '../../lib/kube/errors.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { configMaps, namespaces, resource, storageClasses } from '../../lib/kube/resources.ts';
import { packageFile } from '../paths.ts';
import { DIRECTORY_DRIVER } from './driver/driver.ts';
import { until } from './until.ts';

interface Definition extends KubeObject {
  status?: { conditions?: { type: string; status: string }[] | null };
}

const definitions = resource<Definition>(
  'apiextensions.k8s.io/v1',
  'CustomResourceDefinition',
  'customresourcedefinitions',
);
const DEFAULT_CLASS = 'storageclass.kubernetes.io/is-default-class';

function ignoreAlreadyExists(error: unknown): void {
  if (!isAlreadyExists(error)) throw error;
}

export async function installDefinition(kube: Kube, manifest: Definition): Promise<void> {
  const { name } = (await kube.apply(definitions, { ...manifest })).metadata;
  await until(`the CRD ${name}`, async () => {
    const conditions = (await kube.get(definitions, { name }))?.status?.conditions;
    return conditions?.some(({ type, status }) => type === 'Established' && status === 'True');
  });
}

/** The namespace and the chart's CRDs. */
export async function installBasics(kube: Kube): Promise<void> {
  await kube.create(namespaces, { metadata: { name: SYSTEM_NAMESPACE } }).catch(ignoreAlreadyExists);
  const manifests = globSync('*.yaml', { cwd: packageFile('deploy/chart/crds') })
    .flatMap((file) => parseAllDocuments(readFileSync(packageFile('deploy/chart/crds', file), 'utf8')))
    .map((document) => document.toJS());
  await Promise.all(manifests.map((manifest) => installDefinition(kube, manifest)));
}

/** The directory driver's class. It is the default only where no other class is. */
export async function installStorageClass(kube: Kube): Promise<void> {
  const taken = (await kube.list(storageClasses)).some(
    ({ metadata }) => metadata.annotations?.[DEFAULT_CLASS] === 'true',
  );
  const metadata = { name: 'stowage', annotations: { [DEFAULT_CLASS]: String(!taken) } };
  await kube
    .create(storageClasses, { metadata, provisioner: DIRECTORY_DRIVER, allowVolumeExpansion: true })
    .catch(ignoreAlreadyExists);
}

/** The ConfigMap from which the `stowage` commands learn where a cluster's deployment is. The chart has its twin. */
export async function publishDeployment(
  kube: Kube,
  cluster: string,
  env: Record<string, string>,
  settings: string,
): Promise<void> {
  await kube.apply(configMaps, {
    metadata: { namespace: SYSTEM_NAMESPACE, name: 'stowage' },
    data: {
      cluster,
      region: env.AWS_REGION ?? '',
      table: env.STOWAGE_TABLE ?? '',
      queuePrefix: env.STOWAGE_QUEUE_PREFIX ?? '',
      sqsEndpoint: env.AWS_ENDPOINT_URL_SQS ?? '',
      dynamodbEndpoint: env.AWS_ENDPOINT_URL_DYNAMODB ?? '',
      'stowage.yaml': settings,
    },
  });
}
