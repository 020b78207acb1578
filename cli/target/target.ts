import { randomUUID } from 'node:crypto';
import { CONTROLLERS } from '../../functions/index.ts';
import { openBackend, openProvider } from '../../lib/backends/open.ts';
import { systemClock } from '../../lib/clock.ts';
import { type ClusterOptions, plain } from '../../lib/commands/format.ts';
import type { CommandScope, TenantScope } from '../../lib/commands/hooks.ts';
import { Skipped } from '../../lib/commands/skipped.ts';
import { errorMessage, InputError } from '../../lib/errors.ts';
import { clientPorts } from '../../lib/hosts/lambda/client-ports.ts';
import type { QueueAdmin } from '../../lib/hosts/ports.ts';
import { Kube } from '../../lib/kube/client.ts';
import { isForbidden } from '../../lib/kube/errors.ts';
import { canLogIn, credentialsOf } from '../../lib/kube/kubeconfig/credentials.ts';
import { Connection, NO_TIMEOUT } from '../../lib/kube/transport.ts';
import { boundUid, clusterUid, uninstalledUid } from '../../lib/ledger/binding.ts';
import { Entries } from '../../lib/ledger/entries.ts';
import { createLogger } from '../../lib/log.ts';
import type { Controller } from '../../lib/runtime/controller.ts';
import { Memo } from '../../lib/runtime/memo.ts';
import { awsAccess, type Deployment, readDeployment } from './deployment.ts';
import { clusterFlags, operatorKubeconfig, soleFileInEnvironment } from './kubeconfig.ts';
import { workstation } from './workstation.ts';

/** A client for the cluster that the kubeconfig and the flags select, under the user's own credentials. */
export interface Access {
  kube: Kube;
  server: string;
  /** The context's name, or the server if there is none or a flag names another cluster. */
  context: string;
  /** What the kubeconfig calls the cluster. */
  kubeconfigCluster: string;
  /** With these, a printed `kubectl` or `stowage` command reaches the same cluster as the same user. Never a token. */
  clusterFlags: string[];
  /** The namespace of `-n`, or else the context's. */
  namespace: string;
}

/** A cluster with its ledger and queues, under the user's own credentials. It opens even if the cluster is halted. */
export interface Target extends CommandScope, Access {
  deployment: Deployment;
  queues: QueueAdmin;
  controllers: readonly Controller[];
}

export function openAccess(options: ClusterOptions): Access {
  const selection = operatorKubeconfig(options);
  const credentials = credentialsOf(selection, workstation);
  const { server } = credentials;
  // kubectl asks for a password here, which Kubernetes has not accepted since 1.19.
  if (server.startsWith('https:') && !canLogIn(selection.user)) {
    throw new InputError(
      `kubeconfig: no credentials for ${server}: give --user or --token, or a context that has a user`,
    );
  }
  const { requestTimeout } = options;
  const isContextsCluster = selection.clusterName && !options.cluster;
  return {
    kube: new Kube(new Connection(credentials, requestTimeout === 0 ? NO_TIMEOUT : requestTimeout).transport),
    server,
    context: (isContextsCluster && selection.context) || server,
    kubeconfigCluster: selection.clusterName ?? '',
    clusterFlags: clusterFlags({ ...options, kubeconfig: options.kubeconfig || soleFileInEnvironment() }, selection),
    namespace: selection.namespace,
  };
}

/**
 * `openAccess` for a command that changes something, or for its dry run. Before any request it names the context, on
 * stderr, so that stdout stays clean for scripts.
 */
export function openToChange(options: ClusterOptions): Access {
  const access = openAccess(options);
  const { context, server } = access;
  console.error(plain(context === server ? `Server ${server}, with no context` : `Context "${context}" (${server})`));
  return access;
}

export async function targetOf(access: Access): Promise<Target> {
  const [deployment, uid] = await Promise.all([readDeployment(access.kube), clusterUid(access.kube)]);
  const { cluster, settings, region } = deployment;
  const { queues, table } = clientPorts('cli', deployment, {
    sqs: { region, ...awsAccess('SQS', deployment.sqsEndpoint) },
    dynamodb: { region, ...awsAccess('DYNAMODB', deployment.dynamodbEndpoint) },
  });
  return {
    ...access,
    skipped: new Skipped(),
    deployment,
    cluster,
    clusterUid: uid,
    settings,
    queues,
    controllers: CONTROLLERS,
    enqueue: (controller, requests) =>
      queues.send(
        controller,
        requests.map((request) => ({ ...request, cluster })),
      ),
    table,
    entries: new Entries(table, cluster),
    memo: new Memo(),
    clock: systemClock,
    random: Math.random,
    newId: randomUUID,
    log: createLogger('cli'),
    openProvider,
    async backend(driver) {
      const driverSettings = settings.drivers.get(driver);
      if (!driverSettings) throw new InputError(`no driver "${driver}" is configured`);
      return openBackend({ component: 'cli', cluster, driver, settings: driverSettings, eks: settings.eks });
    },
  };
}

export const openTarget = (options: ClusterOptions): Promise<Target> => targetOf(openAccess(options));

export type TargetOrTenant = Target | TenantScope;

/** For commands that a namespace's admin may run. A user who may not read Stowage's ConfigMap gets only the API server. */
export async function targetOrTenantOf(access: Access): Promise<TargetOrTenant> {
  try {
    return await targetOf(access);
  } catch (error) {
    if (!isForbidden(error)) throw error;
    return { kube: access.kube, namespace: access.namespace, clock: systemClock, skipped: new Skipped() };
  }
}

export interface Binding {
  /** `unbound`: no function has reached the cluster yet. In the last two, every function refuses to work on it. */
  state: 'unbound' | 'bound' | 'mismatch' | 'uninstalled';
  boundUid?: string;
  liveUid: string;
}

/** Compares the cluster's UID with the one that the ledger has for its name. Unlike a function, it never writes one. */
export async function readBinding({ table, cluster, clusterUid: liveUid, deployment }: Target): Promise<Binding> {
  const bound = await boundUid(table, cluster).catch((cause: unknown) => {
    throw new Error(`cannot read the ledger, table ${deployment.table}: ${errorMessage(cause)}`, { cause });
  });
  const states = new Map<string | undefined, Binding['state']>([
    [undefined, 'unbound'],
    [liveUid, 'bound'],
    [uninstalledUid(liveUid), 'uninstalled'],
  ]);
  return { state: states.get(bound) ?? 'mismatch', boundUid: bound, liveUid };
}

/** Why the functions do no work on the cluster, if they do none. */
export function haltReason({ cluster }: Target, { state, boundUid, liveUid }: Binding): string | undefined {
  if (state === 'uninstalled') return `Cluster "${cluster}" is halted by stowage uninstall. stowage rebind resumes it`;
  if (state !== 'mismatch') return undefined;
  return (
    `Cluster "${cluster}" is halted: the ledger knows it by kube-system UID ${boundUid}, but it has ${liveUid}. ` +
    'If it was rebuilt, run stowage rebind'
  );
}
