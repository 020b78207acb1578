import type { LocationHints } from '../../lib/backends/inspector.ts';
import { errorFields } from '../../lib/errors.ts';
import type { PersistentVolume } from '../../lib/kube/objects.ts';
import type { SecretRef } from '../../lib/kube/secrets.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { readLocationHints } from './landmarks.ts';
import { deletionSecret, readSecretIfPresent } from './reclaim/deletion-secret.ts';

export interface KnownVolume {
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
