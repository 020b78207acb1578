import {
  BackendError,
  type Call,
  isDeferred,
  type Parameters,
  type VolumeBackend,
} from '../../lib/backends/backend.ts';
import { ZONE_KEYS, zoneOf } from '../../lib/backends/ebs/zones.ts';
import type { LocationHints } from '../../lib/backends/inspector.ts';
import { errorFields, errorMessage, InputError } from '../../lib/errors.ts';
import type { Kube } from '../../lib/kube/client.ts';
import type { KubeObject, PersistentVolume } from '../../lib/kube/objects.ts';
import { nodes, storageClasses } from '../../lib/kube/resources.ts';
import { readSecret, type SecretRef } from '../../lib/kube/secrets.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { DELETION_SECRET } from './names.ts';
import { secretFor } from './request/parameters.ts';

// The calls about a volume that may no longer exist, and whose class and Secret may be gone too.

/** The PV's annotations outlive its class. Only a PV that lacks them falls back on the class. */
export async function deletionSecret(kube: Kube, { metadata, spec }: PersistentVolume): Promise<SecretRef | undefined> {
  const name = metadata.annotations?.[`${DELETION_SECRET}-name`];
  const namespace = metadata.annotations?.[`${DELETION_SECRET}-namespace`];
  if (name !== undefined && namespace !== undefined) return name && namespace ? { name, namespace } : undefined;
  const storageClass = await kube.get(storageClasses, {
    name: metadata.annotations?.['volume.beta.kubernetes.io/storage-class'] ?? spec.storageClassName ?? '',
  });
  return secretFor('provisioner', storageClass?.parameters ?? {}, {
    pvName: metadata.name,
    claim: spec.claimRef ?? {},
  });
}

/**
 * Returns undefined for a Secret that is gone or unusable. A Secret often goes with its namespace, before the volume,
 * and the driver may well manage without it. One that may not be read is an error: without its credentials a driver may
 * not see the volume, and report it as deleted.
 */
export function readSecretIfPresent(
  scope: Scope<unknown, unknown>,
  driver: string,
  secret: SecretRef | undefined,
): Promise<Parameters | undefined> {
  return readSecret(scope, driver, secret).catch((error: unknown) => {
    if (!(error instanceof InputError)) throw error;
    scope.log.warn({ ...errorFields(error) }, 'calling the driver without its Secret');
    return undefined;
  });
}

type Node = KubeObject & { spec?: { providerID?: string } };

/** Several are tried, since some may have been terminated. */
const MOST_INSTANCES = 20;

/** EC2 may hide the volumes of an instance that EKS Auto Mode manages. */
function instanceOf({ metadata, spec }: Node): string | undefined {
  if (metadata.labels?.['eks.amazonaws.com/compute-type'] === 'auto') return undefined;
  return /^aws:.*\/(i-[0-9a-f]+)$/.exec(spec?.providerID ?? '')?.[1];
}

function zonesOf({ nodeAffinity, awsElasticBlockStore }: PersistentVolume['spec']): string[] {
  const required = (nodeAffinity?.required?.nodeSelectorTerms ?? [])
    .flatMap(({ matchExpressions = [] }) => matchExpressions)
    .flatMap(({ key, operator, values = [] }) => (operator === 'In' && ZONE_KEYS.includes(key) ? values : []));
  const inHandle = /^aws:\/\/([^/]+)\//.exec(awsElasticBlockStore?.volumeID ?? '')?.[1];
  return inHandle ? [inHandle] : required;
}

/**
 * Reads what shows the cluster's region and account, from one page of Nodes. The zones are those of `pv` if it names
 * any, and otherwise the Nodes'.
 */
export async function readLocationHints(kube: Kube, pv?: Pick<PersistentVolume, 'spec'>): Promise<LocationHints> {
  const some: Node[] = (await kube.pages(nodes).next()).value?.items ?? [];
  const own = pv ? zonesOf(pv.spec) : [];
  return {
    zones: own.length > 0 ? own : [...new Set(some.flatMap(({ metadata }) => zoneOf(metadata.labels ?? {}) ?? []))],
    instances: some.flatMap((node) => instanceOf(node) ?? []).slice(0, MOST_INSTANCES),
  };
}

/**
 * Deletes a volume, without its Secret if that is gone. A refusal then names the Secret. The ledger keeps only the text
 * of an entry's last error, so `describeEntry` parses the name out of this message.
 */
export async function deleteWith(
  backend: VolumeBackend,
  handle: string,
  {
    secret,
    secrets,
    ...call
  }: Omit<Call, 'secrets'> & { secret: SecretRef | undefined; secrets: Parameters | undefined },
): Promise<void> {
  try {
    await backend.delete(handle, { ...call, secrets: secrets ?? {} });
  } catch (cause) {
    if (!secret || secrets || !(cause instanceof BackendError) || isDeferred(cause)) throw cause;
    const advice = `Bring back the Secret ${secret.namespace}/${secret.name}: it cannot be read, and without it the call fails`;
    throw new Error(`${advice}: ${errorMessage(cause)}`, { cause });
  }
}

interface KnownVolume {
  driver: string;
  handle: string;
  /** The PV that the volume had. */
  pv?: PersistentVolume;
  /** Without this, the Secret is the one that `pv` names. */
  secret?: SecretRef;
}

/** Whether the driver says that it has no such volume. Many drivers cannot tell, and a failure proves nothing. */
export async function isVolumeMissing(
  scope: Scope<unknown, unknown>,
  { driver, handle, pv, secret }: KnownVolume,
): Promise<boolean> {
  try {
    const deadline = scope.clock.now() + (scope.settings.drivers.get(driver)?.timeout ?? 0);
    const backend = await scope.backend(driver, 'records');
    await backend.capabilities(deadline);
    const secrets = await readSecretIfPresent(scope, driver, secret ?? (pv && (await deletionSecret(scope.kube, pv))));
    const locationHints = (): Promise<LocationHints> => readLocationHints(scope.kube, pv);
    return secrets !== undefined && (await backend.isMissing?.(handle, { secrets, deadline, locationHints })) === true;
  } catch (error) {
    scope.log.info(errorFields(error), 'the driver did not say whether the volume exists');
    return false;
  }
}
