import { MINUTE, SECOND } from '../clock.ts';
import type { ClusterSettings } from '../config/schema.ts';
import { InputError } from '../errors.ts';
import type { Credentials } from './transport.ts';

const RENEW_AFTER = 5 * MINUTE;
const RENEW_RETRY = 10 * SECOND;
/** An EKS token lasts 15 minutes. */
const USABLE_FOR = 14 * MINUTE;

/**
 * Loads again when a request finds the credentials old: a timer would not fire while Lambda has the process frozen.
 * While that fails, credentials that are still good stay in use.
 */
async function renewing(load: () => Promise<Credentials>): Promise<Credentials> {
  let loadedAt = Date.now();
  let renewAt = loadedAt + RENEW_AFTER;
  let current = await load();
  let renewal: Promise<void> | undefined;

  const renew = async (): Promise<void> => {
    const began = Date.now();
    try {
      current = await load();
      loadedAt = began;
      renewAt = began + RENEW_AFTER;
    } catch (error) {
      if (Date.now() >= loadedAt + USABLE_FOR) throw error;
      renewAt = Math.min(Date.now() + RENEW_RETRY, loadedAt + USABLE_FOR);
    } finally {
      renewal = undefined;
    }
  };

  return {
    get server() {
      return current.server;
    },
    async options() {
      if (Date.now() >= renewAt) renewal ??= renew();
      await renewal;
      return current.options();
    },
  };
}

async function fromKubeconfig(
  source: { file: string } | { text: string; origin: string },
  component: string,
): Promise<Credentials> {
  const { credentialsOf, loadKubeconfig } = await import('./kubeconfig.ts');
  const kubeconfig = loadKubeconfig(source);
  if (kubeconfig.getContextObject(`stowage-${component}`)) kubeconfig.setCurrentContext(`stowage-${component}`);
  const user = kubeconfig.getCurrentUser();
  if ('origin' in source && (user?.exec || user?.authProvider)) {
    throw new InputError(
      `kubeconfig ${source.origin}: Lambda cannot run a plugin: give a token or a client certificate`,
    );
  }
  return credentialsOf(kubeconfig);
}

/** How `component` reaches a cluster. A kubeconfig context named `stowage-<component>` gives it its own identity. */
export async function clusterCredentials(settings: ClusterSettings, component: string): Promise<Credentials> {
  const { eks, kubeconfigSecret: origin, kubeconfig: file } = settings;
  if (eks) {
    const { eksCredentials } = await import('./eks.ts');
    return renewing(() => eksCredentials(eks, component));
  }
  if (origin) {
    const { readAwsSecret } = await import('../secrets-manager.ts');
    return renewing(async () => fromKubeconfig({ text: await readAwsSecret(origin, component), origin }, component));
  }
  if (!file) throw new InputError('the cluster has none of eks, kubeconfigSecret and kubeconfig');
  return fromKubeconfig({ file }, component);
}
