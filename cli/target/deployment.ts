import { BlockList } from 'node:net';
import { parse } from 'yaml';
import * as z from 'zod';
import { SETTINGS_SCHEMA } from '../../functions/index.ts';
import { RETIRED_EBS } from '../../lib/config/driver.ts';
import { type ClusterSettings, clusterName, SYSTEM_NAMESPACE } from '../../lib/config/schema.ts';
import { errorMessage, InputError } from '../../lib/errors.ts';
import type { Kube } from '../../lib/kube/client.ts';
import { configMaps } from '../../lib/kube/resources.ts';
import { clusterUid } from '../../lib/ledger/binding.ts';
import { validate } from '../../lib/validate.ts';
import { runningSession } from './dev-session.ts';
import { DEPLOYMENT_CONFIG_MAP } from './ownership.ts';

const SOURCE = `ConfigMap ${SYSTEM_NAMESPACE}/stowage`;

const published = z.object({
  cluster: clusterName,
  // It becomes part of a host name that gets the operator's credentials.
  region: z.string().regex(/^[a-z0-9][-a-z0-9]*$/, 'expected a region such as eu-west-1'),
  table: z.string().min(1),
  queuePrefix: z.string().min(1),
  sqsEndpoint: z.string().default(''),
  dynamodbEndpoint: z.string().default(''),
  'stowage.yaml': z.string().default(''),
});

const outline = z.looseObject({ clusters: z.record(z.string(), z.looseObject({})).default({}) });

/** Where a cluster's queues and ledger are, and its settings. */
export type Deployment = Omit<z.output<typeof published>, 'stowage.yaml'> & {
  settings: ClusterSettings;
  /** The ConfigMap is an earlier release's, and names a driver that `settings` lacks since it is retired. */
  hasRetiredDriver?: boolean;
};

function settingsOf(text: string, cluster: string): Pick<Deployment, 'settings' | 'hasRetiredDriver'> {
  const source = `${SOURCE}: stowage.yaml`;
  let document: unknown;
  try {
    document = parse(text, (_, value) => value ?? {}, { merge: true });
  } catch (error) {
    throw new InputError(`${source}: ${errorMessage(error)}`);
  }
  const { clusters, ...shared } = validate(outline, document ?? {}, source);
  const sections = new Map(Object.entries(clusters));
  if (sections.size > 0 && !sections.has(cluster)) throw new InputError(`${source}: clusters has no "${cluster}"`);
  const own = { ...shared, ...sections.get(cluster) };
  const { [RETIRED_EBS]: retired, ...drivers } = z.looseObject({}).safeParse(own.drivers).data ?? {};
  const settings = validate(SETTINGS_SCHEMA.cluster, retired ? { ...own, drivers } : own, source);
  return { settings, hasRetiredDriver: Boolean(retired) };
}

export function parseDeployment(data: unknown): Deployment {
  const { 'stowage.yaml': text, ...place } = validate(published, data, SOURCE);
  return { ...place, ...settingsOf(text, place.cluster) };
}

export class NotInstalledError extends InputError {}

/** `stowage uninstall` removes dev's ConfigMap. A dev that runs on in this folder can still be asked, and resumed. */
export async function readDeployment(kube: Kube): Promise<Deployment> {
  const configMap = await kube.get(configMaps, DEPLOYMENT_CONFIG_MAP);
  const data = configMap ? (configMap.data ?? {}) : runningSession()?.deployments?.[await clusterUid(kube)];
  if (!data) throw new NotInstalledError(`Stowage is not installed in this cluster: there is no ${SOURCE}`);
  return parseDeployment(data);
}

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);

export function isLoopback(url: string): boolean {
  const host = URL.parse(url)?.hostname ?? '';
  return host === 'localhost' || host === '[::1]' || LOOPBACK.check(host);
}

interface AwsAccess {
  endpoint?: string;
  /** Absent: the operator's own. */
  credentials?: { accessKeyId: string; secretAccessKey: string };
}

/** Whoever can edit the ConfigMap must not be able to collect the operator's credentials with it. */
export function awsAccess(service: 'SQS' | 'DYNAMODB' | 'EC2', named = '', env = process.env): AwsAccess {
  const endpoint = isLoopback(named) ? named : env[`AWS_ENDPOINT_URL_${service}`] || env.AWS_ENDPOINT_URL;
  if (endpoint && isLoopback(endpoint))
    return { endpoint, credentials: { accessKeyId: 'local', secretAccessKey: 'local' } };
  if (endpoint) return { endpoint };
  if (!named) return {};
  throw new InputError(
    `${SOURCE} names the endpoint ${named}. To send your AWS credentials there, or to reach it under another address, ` +
      `set AWS_ENDPOINT_URL or AWS_ENDPOINT_URL_${service}`,
  );
}
