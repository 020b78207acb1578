import { InputError } from '../errors.ts';
import { parseKubeconfig, readDefaultKubeconfig, readKubeconfig } from './kubeconfig/file.ts';
import { inCluster, type Selection, select } from './kubeconfig/select.ts';

export { credentialsOf } from './kubeconfig/credentials.ts';

/** A file, or the text of a secret that a function has read. */
export type KubeconfigSource = { file: string } | { text: string; origin: string };

function checkFitForLambda({ user }: Selection, origin: string): void {
  const refuse = (reason: string): never => {
    throw new InputError(`kubeconfig ${origin}: ${reason}: give a token or a client certificate`);
  };
  if (user.tokenFile && !user.token) refuse('Lambda has no file for tokenFile to name');
  if (user.exec || user['auth-provider']) refuse('Lambda cannot run a plugin');
}

/**
 * Selects `preferredContext` if there is such a context, and else the current one. With no source, looks where kubectl
 * does, and then for a pod's service account.
 */
export function loadKubeconfig(source?: KubeconfigSource, preferredContext = ''): Selection {
  if (!source) {
    const selection = select(readDefaultKubeconfig());
    return selection.cluster.server ? selection : (inCluster() ?? selection);
  }
  const kubeconfig = 'file' in source ? readKubeconfig(source.file) : parseKubeconfig(source.text, source.origin);
  const selection = select(kubeconfig, kubeconfig.contexts.has(preferredContext) ? { context: preferredContext } : {});
  if ('origin' in source) checkFitForLambda(selection, source.origin);
  return selection;
}
