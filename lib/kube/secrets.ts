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
 * Returns the Secret's keys, each with its value in base64. Callers take an InputError to mean that the Secret does not
 * exist, so a forbidden read throws a plain Error.
 */
async function readEntries(kube: Kube, ref: SecretRef, grant: string): Promise<[string, string][]> {
  const { namespace, name } = ref;
  const secret = await kube.get(secrets, ref).catch((cause: unknown) => {
    if (!isForbidden(cause)) throw cause;
    throw new Error(`Stowage may not read Secret ${namespace}/${name}: ${howToAllow(namespace, grant)}`, { cause });
  });
  if (!secret) throw new InputError(`Secret ${namespace}/${name} does not exist`);
  return Object.entries(secret.data ?? {});
}

/** gRPC carries secrets as strings, so other bytes would arrive changed. */
function decode({ namespace, name }: SecretRef, key: string, encoded: string): string {
  const bytes = Buffer.from(encoded, 'base64');
  if (!isUtf8(bytes)) throw new InputError(`the value of "${key}" in Secret ${namespace}/${name} is not UTF-8 text`);
  return bytes.toString();
}

/**
 * Returns a Secret's values, for one call to `driver`. They must not be stored. Returns none without a reference, or
 * for a native driver, which takes no secrets.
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

/** Returns one of a Secret's values, even if the others are not text. Returns undefined if it has no such key. */
export async function readSecretValue(
  kube: Kube,
  ref: SecretRef,
  key: string,
  grant: string,
): Promise<string | undefined> {
  const encoded = new Map(await readEntries(kube, ref, grant)).get(key);
  return encoded && decode(ref, key, encoded);
}
