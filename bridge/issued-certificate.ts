import { randomUUID, X509Certificate } from 'node:crypto';
import { WEBHOOKS } from '../functions/index.ts';
import { SECOND } from '../lib/clock.ts';
import { type ClusterSettings, SYSTEM_NAMESPACE } from '../lib/config/schema.ts';
import { InputError } from '../lib/errors.ts';
import { Kube } from '../lib/kube/client.ts';
import { retryOnConflict } from '../lib/kube/errors.ts';
import type { KubeObject, Secret } from '../lib/kube/objects.ts';
import { secrets } from '../lib/kube/resources.ts';
import { Connection, type Credentials } from '../lib/kube/transport.ts';
import { configurationName } from '../lib/runtime/webhook.ts';
import { checkTlsFiles, readTlsFiles, type TlsFiles } from '../lib/tls-files.ts';

interface Configuration extends KubeObject {
  webhooks?: { clientConfig: { caBundle?: string } }[];
}

const SECRET = { namespace: SYSTEM_NAMESPACE, name: 'stowage-bridge-issued' };
const HOST = `stowage-bridge.${SYSTEM_NAMESPACE}.svc`;
/** The chart writes these two. */
const GENERATION = 'stowage.dev/generation';
const DAYS = 'stowage.dev/days';
const CONFLICT_RETRIES = 5;
const API_POLL_INTERVAL = 10 * SECOND;

const fileIn = ({ data }: Secret, name: string): string => atob(data?.[name] ?? '');

/** A certificate is replaced when two thirds of its life have passed, or when the chart asks for another generation. */
function needsIssuing(secret: Secret, now: number): boolean {
  const cert = fileIn(secret, 'tls.crt');
  if (!cert || fileIn(secret, 'generation') !== (secret.metadata.annotations?.[GENERATION] ?? '')) return true;
  const { validFromDate, validToDate } = new X509Certificate(cert);
  return now > (validFromDate.getTime() + 2 * validToDate.getTime()) / 3;
}

/** The last certificate stays trusted, since the other replicas serve it for a little longer. */
async function issue(kube: Kube, secret: Secret): Promise<Secret> {
  const { selfSigned } = await import('../lib/self-signed.ts');
  const { [GENERATION]: generation = '', [DAYS]: days = '365' } = secret.metadata.annotations ?? {};
  const { cert, key } = await selfSigned(`stowage-${randomUUID()}`, [HOST], Number(days));
  const files = { 'tls.crt': cert, 'tls.key': key, 'ca.crt': `${cert}\n${fileIn(secret, 'tls.crt')}`, generation };
  const data = Object.fromEntries(Object.entries(files).map(([name, text]) => [name, btoa(text)]));
  return kube.patch(secrets, secret, { data });
}

/**
 * Returns the certificate that all replicas share, once the webhooks trust it. The first replica to write issues it.
 * The configurations are read before the Secret, so a replica with an older Secret cannot undo a newer caBundle.
 */
async function sync(kube: Kube, settings: ClusterSettings): Promise<TlsFiles> {
  const enabled = WEBHOOKS.filter((webhook) => webhook.enabled(settings));
  const configurations = await Promise.all(
    enabled.map((webhook) => kube.get<Configuration>(webhook.resource, { name: configurationName(webhook) })),
  );
  const stored = await kube.get(secrets, SECRET);
  if (!stored) throw new InputError(`there is no Secret ${SECRET.namespace}/${SECRET.name}, which the chart makes`);
  const secret = needsIssuing(stored, Date.now()) ? await issue(kube, stored) : stored;

  const caBundle = secret.data?.['ca.crt'];
  for (const [index, { resource }] of enabled.entries()) {
    const configuration = configurations[index];
    if (!configuration?.webhooks?.some(({ clientConfig }) => clientConfig.caBundle !== caBundle)) continue;
    const webhooks = configuration.webhooks.map((hook) => ({
      ...hook,
      clientConfig: { ...hook.clientConfig, caBundle },
    }));
    await kube.patch(resource, configuration, { webhooks });
  }
  const files = { cert: fileIn(secret, 'tls.crt'), key: fileIn(secret, 'tls.key') };
  return checkTlsFiles(files, `the Secret ${SECRET.name}`);
}

/** Reads the webhooks' certificate from `directory` or, without one, from the Secret in which the bridge issues it. */
export function certificateReader(
  directory: string | undefined,
  credentials: Credentials,
  settings: ClusterSettings,
): () => Promise<TlsFiles> {
  if (directory) return () => readTlsFiles(directory, { mutual: false });
  const kube = new Kube(new Connection(credentials).transport);
  let last: { files: Promise<TlsFiles>; at: number } | undefined;
  return () => {
    if (!last || Date.now() - last.at >= API_POLL_INTERVAL)
      last = { files: retryOnConflict(CONFLICT_RETRIES, () => sync(kube, settings)), at: Date.now() };
    return last.files;
  };
}
