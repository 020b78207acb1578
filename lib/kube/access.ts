import { MINUTE } from '../clock.ts';
import type { ClusterSettings } from '../config/schema.ts';
import { errorMessage, InputError } from '../errors.ts';
import { createLogger } from '../log.ts';
import { renewing } from '../renewing.ts';
import type { KubeconfigSource } from './kubeconfig.ts';
import type { Credentials } from './transport.ts';

const RENEW_AFTER = 5 * MINUTE;

/** While a renewal is slow or fails, the last credentials stay in use, and the API server judges whether they are good. */
async function reloading(load: () => Promise<Credentials>, component: string): Promise<Credentials> {
  const latest = renewing({
    load,
    renewAt: (_, began) => began + RENEW_AFTER,
    onError: (error) =>
      createLogger(component).warn({ error: errorMessage(error) }, "could not renew the cluster's credentials"),
  });
  let current = await latest();
  return {
    get server() {
      return current.server;
    },
    async options() {
      current = await latest();
      return current.options();
    },
  };
}

async function fromKubeconfig(source: KubeconfigSource, component: string): Promise<Credentials> {
  const { credentialsOf, loadKubeconfig } = await import('./kubeconfig.ts');
  return credentialsOf(loadKubeconfig(source, `stowage-${component}`));
}

/** How `component` reaches a cluster. A kubeconfig context named `stowage-<component>` gives it its own identity. */
export async function clusterCredentials(settings: ClusterSettings, component: string): Promise<Credentials> {
  const { eks, kubeconfigSecret: origin, kubeconfig: file } = settings;
  if (eks) {
    const { eksCredentials } = await import('./eks.ts');
    return reloading(() => eksCredentials(eks, component), component);
  }
  if (origin) {
    const { readAwsSecret } = await import('../aws/secrets-manager.ts');
    return reloading(
      async () => fromKubeconfig({ text: await readAwsSecret(origin, component), origin }, component),
      component,
    );
  }
  if (!file) throw new InputError('the cluster has none of eks, kubeconfigSecret and kubeconfig');
  return fromKubeconfig({ file }, component);
}
