import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { InputError } from '../../errors.ts';
import type { Cluster, Kubeconfig, User } from './file.ts';

/** The entries of a kubeconfig that are in use. One that is missing is empty, as in client-go. */
export interface Selection {
  context?: string;
  clusterName?: string;
  cluster: Cluster;
  user: User;
  namespace?: string;
}

/** What `--context`, `--cluster` and `--user` give. */
export interface Names {
  context?: string;
  cluster?: string;
  user?: string;
}

/** Returns the first of the flags that names no entry. */
export function unknownName({ contexts, clusters, users }: Kubeconfig, names: Names): keyof Names | undefined {
  const entries = { context: contexts, cluster: clusters, user: users };
  return (['context', 'cluster', 'user'] as const).find((flag) => names[flag] && !entries[flag].has(names[flag]));
}

export function select(kubeconfig: Kubeconfig, names: Names = {}): Selection {
  const flag = unknownName(kubeconfig, names);
  if (flag) throw new InputError(`--${flag}: the kubeconfig has no ${flag} "${names[flag]}"`);
  const name = names.context || kubeconfig.currentContext;
  const context = kubeconfig.contexts.get(name ?? '');
  if (name && !context) throw new InputError(`kubeconfig: the current context "${name}" does not exist`);
  const clusterName = names.cluster || context?.cluster;
  return {
    context: name,
    clusterName,
    cluster: kubeconfig.clusters.get(clusterName ?? '') ?? {},
    user: kubeconfig.users.get(names.user || (context?.user ?? '')) ?? {},
    namespace: context?.namespace,
  };
}

/** Returns the first reason for which client-go would refuse these entries. Unused ones may hold anything. */
export function faultOf({ cluster, user }: Selection): string | undefined {
  const certificate = user['client-certificate'] ?? user['client-certificate-data'];
  const impersonates = user['as-uid'] || user['as-groups']?.length || Object.keys(user['as-user-extra'] ?? {}).length;
  const { exec } = user;
  const rules: [broken: unknown, fault: string][] = [
    [
      cluster['certificate-authority'] && cluster['certificate-authority-data'],
      'give certificate-authority or certificate-authority-data, not both',
    ],
    [
      user['client-certificate'] && user['client-certificate-data'],
      'give client-certificate or client-certificate-data, not both',
    ],
    [certificate && user['client-key'] && user['client-key-data'], 'give client-key or client-key-data, not both'],
    [certificate && !user['client-key'] && !user['client-key-data'], 'a client certificate needs its key'],
    [(user.token ?? user.tokenFile) && (user.username ?? user.password), 'give a token or a password, not both'],
    [impersonates && !user.as, 'to impersonate a group, a UID or extra fields, also name a user with "as" or --as'],
    [exec && user['auth-provider'], 'give exec or auth-provider, not both'],
    [exec && !exec.command, 'exec needs a command'],
    [exec?.env?.some((variable) => !variable?.name), 'each of exec.env needs a name'],
  ];
  return rules.find(([broken]) => broken)?.[1];
}

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** Returns the pod's own cluster and service account, if this runs in a pod that has a token. */
export function inCluster(directory = SERVICE_ACCOUNT): Selection | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port, POD_NAMESPACE } = process.env;
  const [tokenFile, namespaceFile] = [join(directory, 'token'), join(directory, 'namespace')];
  if (!host || !port || !existsSync(tokenFile)) return undefined;
  return {
    cluster: {
      server: `https://${host.includes(':') ? `[${host}]` : host}:${port}`,
      'certificate-authority': join(directory, 'ca.crt'),
    },
    user: { tokenFile },
    namespace: POD_NAMESPACE || (existsSync(namespaceFile) ? readFileSync(namespaceFile, 'utf8').trim() : undefined),
  };
}
