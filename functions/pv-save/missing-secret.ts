import {
  BackendError,
  type Call,
  isDeferred,
  type Parameters,
  type VolumeBackend,
} from '../../lib/backends/backend.ts';
import { errorMessage } from '../../lib/errors.ts';
import type { SecretRef } from '../../lib/kube/secrets.ts';

/**
 * Deletes a volume, without its Secret if that is gone. A refusal then names the Secret. The ledger keeps only the text of
 * an entry's last error, so `missingSecretIn` reads the name back from it.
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

/** Returns the Secret's `namespace/name` if `deleteWith` threw the error for want of it. */
export const missingSecretIn = (lastError = ''): string | undefined =>
  /^Bring back the Secret (\S+): /.exec(lastError)?.[1];
