import { SECOND, systemClock } from '../../lib/clock.ts';
import type { CommonOptions, Report } from '../../lib/commands/format.ts';
import { errorMessage } from '../../lib/errors.ts';
import { configMaps } from '../../lib/kube/resources.ts';
import { ownVersion } from '../../lib/package-file.ts';
import { within } from '../../lib/timeouts.ts';
import { DEPLOYMENT_CONFIG_MAP, VERSION_LABEL } from '../target/ownership.ts';

const TIMEOUT = 10 * SECOND;

interface Installed {
  context?: string;
  version?: string;
  /** Why there is no version. */
  reason?: string;
}

async function readInstalled(options: CommonOptions): Promise<Installed> {
  const { kube, context } = (await import('../target/target.ts')).openAccess(options);
  const read = async (): Promise<Installed> => {
    const configMap = await kube.get(configMaps, DEPLOYMENT_CONFIG_MAP);
    if (!configMap) return { reason: 'Stowage is not installed' };
    const version = configMap.metadata.labels?.[VERSION_LABEL];
    return version ? { version } : { reason: `its ConfigMap lacks the label ${VERSION_LABEL}` };
  };
  return { context, ...(await within(systemClock, TIMEOUT, 'the API server did not answer', read()).catch(asReason)) };
}

const asReason = (error: unknown): Installed => ({ reason: errorMessage(error) });

/** It succeeds without a cluster, since it is how a script learns that the command is there. */
export async function version(options: CommonOptions & { client?: boolean }): Promise<Report> {
  const client = { version: ownVersion() };
  const first = `Client version: ${client.version}`;
  if (options.client) return { data: { client }, lines: [first] };
  const installed = await readInstalled(options).catch(asReason);
  const where = installed.context ? ` in "${installed.context}"` : '';
  return {
    data: { client, installed },
    lines: [first, `Installed version${where}: ${installed.version ?? `unknown (${installed.reason})`}`],
  };
}
