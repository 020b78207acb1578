import { Sha256 } from '@aws-crypto/sha256-js';
import { defaultProvider } from '@aws-sdk/credential-provider-node';
import { SignatureV4 } from '@smithy/signature-v4';
import { SECOND } from '../clock.ts';
import { requiredEnv } from '../environment.ts';
import { errorMessage } from '../errors.ts';
import type { Credentials } from './transport.ts';

interface Description {
  cluster?: { endpoint?: string; status?: string; certificateAuthority?: { data?: string } };
  message?: string;
}

const credentials = defaultProvider();

const hostOf = (service: string, region: string): string =>
  `${service}.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`;

const signer = (service: string, region: string): SignatureV4 =>
  new SignatureV4({ service, region, credentials, sha256: Sha256, applyChecksum: false });

function get({ protocol, hostname, host, pathname }: URL, headers: Record<string, string> = {}) {
  return { method: 'GET', protocol, hostname, path: pathname, headers: { ...headers, host } };
}

/** A presigned GetCallerIdentity URL. EKS calls it to learn who signed it, and accepts it for 15 minutes. */
async function token(name: string, region: string): Promise<string> {
  const url = new URL(`https://${hostOf('sts', region)}/`);
  const request = {
    ...get(url, { 'x-k8s-aws-id': name }),
    query: { Action: 'GetCallerIdentity', Version: '2011-06-15' },
  };
  const { query } = await signer('sts', region).presign(request, { expiresIn: 60 });
  url.search = String(new URLSearchParams(query as Record<string, string>));
  return `k8s-aws-v1.${Buffer.from(url.href).toString('base64url')}`;
}

/** One signed GET, which spares every cold start the EKS SDK. */
async function describe(name: string, region: string, component: string): Promise<{ server: string; ca: Buffer }> {
  const endpoint =
    process.env.AWS_ENDPOINT_URL_EKS || process.env.AWS_ENDPOINT_URL || `https://${hostOf('eks', region)}`;
  const url = new URL(`/clusters/${encodeURIComponent(name)}`, endpoint);
  const { headers } = await signer('eks', region).sign(get(url));
  const response = await fetch(url, {
    headers: { ...headers, 'user-agent': `app/stowage-${component}` },
    signal: AbortSignal.timeout(10 * SECOND),
  });
  const { cluster, message } = (await response.json().catch(() => ({}))) as Description;
  if (!response.ok) throw new Error(message ?? `EKS answered ${response.status}`);
  const authority = cluster?.certificateAuthority?.data;
  if (!cluster?.endpoint || !authority) throw new Error(`it has no endpoint yet: it is ${cluster?.status}`);
  return { server: cluster.endpoint, ca: Buffer.from(authority, 'base64') };
}

/** Good for 15 minutes. */
export async function eksCredentials(
  { name, region = requiredEnv('AWS_REGION') }: { name: string; region?: string },
  component: string,
): Promise<Credentials> {
  try {
    const [{ server, ca }, bearer] = await Promise.all([describe(name, region, component), token(name, region)]);
    return { server, options: async () => ({ ca, headers: { authorization: `Bearer ${bearer}` } }) };
  } catch (cause) {
    // fetch says only "fetch failed", and keeps the reason in its cause.
    const reason = errorMessage((cause as Error).cause ?? cause);
    throw new Error(`could not look up the EKS cluster ${name} in ${region}: ${reason}`, { cause });
  }
}
