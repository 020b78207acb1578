import { InputError } from '../errors.ts';
import type { Kube } from './client.ts';
import { secrets } from './resources.ts';

export interface SecretRef {
  name: string;
  namespace: string;
}

/** A Secret's values, to be used for one call and stored nowhere. No reference gives none. */
export async function readSecret(kube: Kube, ref: SecretRef | undefined): Promise<Record<string, string>> {
  if (!ref) return {};
  const secret = await kube.get(secrets, ref);
  if (!secret) throw new InputError(`Secret ${ref.namespace}/${ref.name} does not exist`);
  const decoded = Object.entries(secret.data ?? {}).map(([key, value]) => [
    key,
    Buffer.from(value, 'base64').toString(),
  ]);
  return Object.fromEntries(decoded);
}

/** Blanks out secret values that a peer quoted in its error: as they are, escaped, or in base64. */
export function redact(text: string, values: string[]): string {
  return values
    .map((value) => value.trim())
    .filter(Boolean)
    .flatMap((value) => [value, JSON.stringify(value).slice(1, -1), Buffer.from(value).toString('base64')])
    .toSorted((a, b) => b.length - a.length)
    .reduce((rest, value) => rest.replaceAll(value, '[redacted]'), text);
}
