import type { RequestOptions } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { SECOND } from '../clock.ts';
import { errorMessage, InputError } from '../errors.ts';
import type { Credentials } from './transport.ts';

const REFRESH_INTERVAL = 30 * SECOND;

/** With no source, looks where kubectl does, and then for a pod's service account. */
export function loadKubeconfig(source?: { file: string } | { text: string; origin: string }): KubeConfig {
  const kubeconfig = new KubeConfig();
  try {
    if (!source) kubeconfig.loadFromDefault();
    else if ('file' in source) kubeconfig.loadFromFile(source.file);
    else kubeconfig.loadFromString(source.text);
    return kubeconfig;
  } catch (error) {
    const origin = source && ('file' in source ? source.file : source.origin);
    // Further lines of a YAML error quote the file, which holds credentials.
    throw new InputError(`kubeconfig ${origin ?? '(default)'}: ${errorMessage(error).split('\n')[0]}`);
  }
}

export function credentialsOf(kubeconfig: KubeConfig): Credentials {
  const cluster = kubeconfig.getCurrentCluster();
  if (!cluster) throw new InputError(`kubeconfig: context "${kubeconfig.getCurrentContext() ?? ''}" names no cluster`);

  let cached: { options: RequestOptions; until: number } | undefined;
  return {
    server: cluster.server,
    async options() {
      if (cached && Date.now() < cached.until) return cached.options;
      const options: RequestOptions = {};
      await kubeconfig.applyToHTTPSOptions(options);
      // client-node's agent is needed only for a proxy: it keeps no connection alive.
      if (!cluster.proxyUrl) delete options.agent;
      cached = { options, until: Date.now() + REFRESH_INTERVAL };
      return options;
    },
  };
}
