import type { ClusterSettings } from '../config/schema.ts';
import { InputError } from '../errors.ts';
import type { Credentials } from './transport.ts';

/** How `component` reaches a cluster. A kubeconfig context named `stowage-<component>` gives it its own identity. */
export async function clusterCredentials(settings: ClusterSettings, component: string): Promise<Credentials> {
  if (!settings.kubeconfig) throw new InputError('the cluster has no kubeconfig');
  const { credentialsOf, loadKubeconfig } = await import('./kubeconfig.ts');
  const kubeconfig = loadKubeconfig({ file: settings.kubeconfig });
  if (kubeconfig.getContextObject(`stowage-${component}`)) kubeconfig.setCurrentContext(`stowage-${component}`);
  return credentialsOf(kubeconfig);
}
