import { isUtf8 } from 'node:buffer';
import type { ClusterSettings } from '../config/schema.ts';
import { InputError } from '../errors.ts';
import type { Kube } from './client.ts';
import { isForbidden } from './errors.ts';
import { secrets } from './resources.ts';

export interface SecretRef {
  name: string;
  namespace: string;
}

/** `grant` is a key under the chart's value `rbac.secretNamespaces`. */
export const howToAllow = (namespace: string, grant: string): string =>
  `add ${namespace} to the chart's rbac.secretNamespaces.${grant}`;

/**
 * The Secret's keys, each with its value in base64. One that may not be read may well exist, so that failure is no
 * InputError, which callers take for a Secret that they must do without.
 */
async function readEntries(kube: Kube, ref: SecretRef, grant: string): Promise<[string, string][]> {
  const secret = await kube.get(secrets, ref).catch((cause: unknown) => {
    if (!isForbidden(cause)) throw cause;
    throw new Error(`Stowage may not read Secret ${ref.namespace}/${ref.name}: ${howToAllow(ref.namespace, grant)}`, {
      cause,
    });
  });
  if (!secret) throw new InputError(`Secret ${ref.namespace}/${ref.name} does not exist`);
  return Object.entries(secret.data ?? {});
}

/** gRPC carries secrets as strings, so other bytes would arrive changed. */
function decode({ namespace, name }: SecretRef, key: string, encoded: string): string {
  const bytes = Buffer.from(encoded, 'base64');
  if (!isUtf8(bytes)) throw new InputError(`the value of "${key}" in Secret ${namespace}/${name} is not UTF-8 text`);
  return bytes.toString();
}

/**
 * A Secret's values, to be used for one call to `driver` and stored nowhere. No reference gives none. Nor does a native
 * driver, which has no use for them.
 */
export async function readSecret(
  { kube, settings }: { kube: Kube; settings: ClusterSettings },
  driver: string,
  ref: SecretRef | undefined,
): Promise<Record<string, string>> {
  if (!ref || settings.drivers.get(driver)?.native) return {};
  const entries = await readEntries(kube, ref, 'drivers');
  return Object.fromEntries(entries.map(([key, encoded]) => [key, decode(ref, key, encoded)]));
}

/** One of a Secret's values, whatever the others hold. Undefined if it has no such key. */
export async function readSecretValue(
  kube: Kube,
  ref: SecretRef,
  key: string,
  grant: string,
): Promise<string | undefined> {
  const encoded = new Map(await readEntries(kube, ref, grant)).get(key);
  return encoded && decode(ref, key, encoded);
}
