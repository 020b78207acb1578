import { Sha256 } from '@aws-crypto/sha256-js';
import { partition } from '@aws-sdk/core/client';
import { defaultProvider } from '@aws-sdk/credential-provider-node';
import { SignatureV4 } from '@smithy/signature-v4';
import { clusterRoleCredentials, type StaticCredentials } from '../aws/credentials.ts';
import { MINUTE, SECOND, systemClock } from '../clock.ts';
import type { EksSettings } from '../config/schema.ts';
import { errorMessage } from '../errors.ts';
import { requiredEnv } from '../required-env.ts';
import { backoffDelay } from '../runtime/backoff.ts';
import type { Credentials } from './transport.ts';

interface Description {
  cluster?: { endpoint?: string; status?: string; certificateAuthority?: { data?: string } };
}

/** A cluster, and whose credentials sign for it. */
interface Address {
  name: string;
  region: string;
  credentials: () => Promise<StaticCredentials>;
}

export class EksError extends Error {
  readonly status: number;

  constructor(status: number, message = `EKS answered ${status}`) {
    super(message);
    this.status = status;
  }
}

/** A third of the time for which EKS accepts a token. */
const SIGN_AFTER = 5 * MINUTE;
const DESCRIBE_TIMEOUT = 3 * SECOND;
const DESCRIBE_TRIES = 3;
const DESCRIBE_BACKOFF = { start: SECOND / 4, max: SECOND };

const ownCredentials = defaultProvider();

function addressOf(eks: EksSettings, component: string): Address {
  const { name, region = requiredEnv('AWS_REGION') } = eks;
  return { name, region, credentials: clusterRoleCredentials(eks, { component, region }) ?? ownCredentials };
}

const hostOf = (service: string, region: string): string => `${service}.${region}.${partition(region).dnsSuffix}`;

const signer = (service: string, { region, credentials }: Address): SignatureV4 =>
  new SignatureV4({ service, region, credentials, sha256: Sha256, applyChecksum: false });

function get({ protocol, hostname, host, pathname }: URL, headers: Record<string, string> = {}) {
  return { method: 'GET', protocol, hostname, path: pathname, headers: { ...headers, host } };
}

/** A presigned GetCallerIdentity URL. EKS calls it to learn who signed it, and accepts it for 15 minutes. */
async function token(address: Address): Promise<string> {
  const { name, region } = address;
  const url = new URL(`https://${hostOf('sts', region)}/`);
  const request = {
    ...get(url, { 'x-k8s-aws-id': name }),
    query: { Action: 'GetCallerIdentity', Version: '2011-06-15' },
  };
  const { query } = await signer('sts', address).presign(request, { expiresIn: 60 });
  url.search = String(new URLSearchParams(query as Record<string, string>));
  return `k8s-aws-v1.${Buffer.from(url.href).toString('base64url')}`;
}

/** Signing needs no call to EKS, so a token is at hand however EKS itself fares. */
function tokenSource(address: Address): () => Promise<string> {
  let last: { bearer: string; signedAt: number } | undefined;
  return async () => {
    const signedAt = Date.now();
    if (!last || signedAt - last.signedAt >= SIGN_AFTER) last = { bearer: await token(address), signedAt };
    return last.bearer;
  };
}

/**
 * Repeats a GET that got no answer, a 429 or a 5xx, as an AWS SDK would.
 * Cold starts come in bursts, which EKS throttles.
 */
async function fetchWithRetries(url: URL, headers: Record<string, string>): Promise<Response> {
  const send = (): Promise<Response> => fetch(url, { headers, signal: AbortSignal.timeout(DESCRIBE_TIMEOUT) });
  for (let tries = 1; tries < DESCRIBE_TRIES; tries++) {
    const response = await send().catch(() => undefined);
    if (response && response.status !== 429 && response.status < 500) return response;
    await response?.body?.cancel();
    await systemClock.sleep(backoffDelay(DESCRIBE_BACKOFF, tries, Math.random()));
  }
  return send();
}

/** One signed GET of the cluster, or of a `path` below it, which spares every cold start the EKS SDK. */
export async function readEks<Answer>(eks: EksSettings, component: string, path = ''): Promise<Answer> {
  const address = addressOf(eks, component);
  const endpoint =
    process.env.AWS_ENDPOINT_URL_EKS || process.env.AWS_ENDPOINT_URL || `https://${hostOf('eks', address.region)}`;
  const url = new URL(`/clusters/${encodeURIComponent(address.name)}${path}`, endpoint);
  const { headers } = await signer('eks', address).sign(get(url));
  const response = await fetchWithRetries(url, { ...headers, 'user-agent': `app/stowage-${component}` });
  const answer = (await response.json().catch(() => ({}))) as Answer & { message?: string };
  if (!response.ok) throw new EksError(response.status, answer.message);
  return answer;
}

/** Looks up the cluster's endpoint and certificate authority. The result signs its own tokens, and does not expire. */
export async function eksCredentials(eks: EksSettings, component: string): Promise<Credentials> {
  const address = addressOf(eks, component);
  try {
    const { cluster } = await readEks<Description>(eks, component);
    const authority = cluster?.certificateAuthority?.data;
    if (!cluster?.endpoint || !authority) throw new Error(`it has no endpoint yet: it is ${cluster?.status}`);
    const ca = Buffer.from(authority, 'base64');
    const bearer = tokenSource(address);
    return {
      server: cluster.endpoint,
      options: async () => ({ ca, headers: { authorization: `Bearer ${await bearer()}` } }),
    };
  } catch (cause) {
    // fetch says only "fetch failed", and keeps the reason in its cause.
    const reason = errorMessage((cause as Error).cause ?? cause);
    throw new Error(`could not look up the EKS cluster ${address.name} in ${address.region}: ${reason}`, { cause });
  }
}
