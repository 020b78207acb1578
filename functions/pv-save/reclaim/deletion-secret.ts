import type { Parameters } from '../../../lib/backends/backend.ts';
import { errorFields, InputError } from '../../../lib/errors.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { storageClasses } from '../../../lib/kube/resources.ts';
import { readSecret, type SecretRef } from '../../../lib/kube/secrets.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import { DELETION_SECRET } from '../names.ts';
import { secretFor } from '../request/parameters.ts';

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
