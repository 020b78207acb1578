import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { stringify } from 'yaml';
import { type Session, writeSession } from '../cli/target/dev-session.ts';
import { DEV_CLASS, findInstallation } from '../cli/target/ownership.ts';
import { loadPvSaveCommands } from '../functions/pv-save/api.ts';
import { SECOND, systemClock } from '../lib/clock.ts';
import { DIRECTORY_DRIVER } from '../lib/config/driver.ts';
import type { ClusterSettings } from '../lib/config/schema.ts';
import { InputError } from '../lib/errors.ts';
import { clusterCredentials } from '../lib/kube/access.ts';
import { Kube } from '../lib/kube/client.ts';
import { readVersion, whyUnsupported } from '../lib/kube/discovery.ts';
import { Connection } from '../lib/kube/transport.ts';
import {
  bind,
  boundUid,
  ClusterMismatchError,
  checkBinding,
  clusterUid,
  uninstalledUid,
} from '../lib/ledger/binding.ts';
import { createLogger } from '../lib/log.ts';
import type { Cluster } from '../lib/runtime/ports.ts';
import { waitAtMost } from '../lib/timeouts.ts';
import { type LocalCloud, startLocalCloud } from './aws/cloud.ts';
import { type ControlPlane, startControlPlane } from './cluster/control-plane.ts';
import { directoryDriver, serveCsi } from './driver/driver.ts';
import { DirectoryVolumes } from './driver/volumes.ts';
import { deploymentData, installBasics, installStorageClass, publishDeployment } from './install.ts';
import { startLocalBridge } from './local-bridge.ts';
import { startLocalProvider } from './provider/local-provider.ts';
import { DEV_CLUSTER, type DevOptions, devSettings } from './settings.ts';
import { lockStateDirectory, SETTINGS_FILE } from './state-directory.ts';

export interface Stack {
  kubeconfigs: string[];
  controlPlane: ControlPlane | undefined;
  cloud: LocalCloud;
  /** Lines for the user about what else runs. */
  notes: string[];
  /** Why a cluster is not being served. */
  halts: string[];
}

/** Work that is cut short is in the ledger, so a stop need not wait for it for long. */
const STOP_GRACE = 3 * SECOND;

interface ServedCluster {
  cluster: string;
  settings: ClusterSettings;
  admin: Kube;
}

/**
 * Refuses, without writing, a cluster that is too old or already has Stowage. Dev would overwrite that installation's
 * ConfigMap and webhooks, and work on its claims from a second ledger.
 */
async function connectIfServable([cluster, settings]: [string, ClusterSettings]): Promise<ServedCluster> {
  const credentials = await clusterCredentials(settings, 'dev');
  const admin = new Kube(new Connection(credentials).transport);
  const unsupported = whyUnsupported(await readVersion(admin));
  if (unsupported)
    throw new InputError(`${unsupported}. Nothing was changed. Upgrade the cluster at ${credentials.server}`);
  const found = await findInstallation(admin);
  if (found.length === 0) return { cluster, settings, admin };
  throw new InputError(
    `Stowage is already installed in the cluster at ${credentials.server}: it has ${found.join(', ')}, which stowage dev ` +
      'did not make. Nothing was changed. Use another cluster, or uninstall the Helm chart first',
  );
}

/** After `stowage uninstall`, starting dev resumes the cluster as `stowage rebind` would. No other halt is lifted. */
async function resumeAfterUninstall(
  stores: Pick<Cluster, 'kube' | 'table' | 'cluster' | 'newId'>,
  uid: string,
): Promise<void> {
  const { table, cluster } = stores;
  if ((await boundUid(table, cluster)) !== uninstalledUid(uid)) return;
  await (await loadPvSaveCommands()).recordsAtRebind(stores, { rebuilt: false, confirmed: true });
  await bind(table, cluster, uid, uninstalledUid(uid));
}

/**
 * Starts the whole local stack.
 * `cleanup` gets each part's stop as it starts, so a half-started stack can be undone.
 */
export async function startStack(options: DevOptions, cleanup: AsyncDisposableStack): Promise<Stack> {
  const directory = resolve(options.stateDir);
  const notes: string[] = [];
  const halts: string[] = [];
  await lockStateDirectory(directory);

  let endpoints = options.driver;
  if (!endpoints) {
    const driver = await serveCsi(directoryDriver(DIRECTORY_DRIVER, new DirectoryVolumes(join(directory, 'volumes'))));
    cleanup.defer(driver.stop);
    endpoints = { [DIRECTORY_DRIVER]: driver.endpoint };
  }
  const { document, config, ownCluster } = devSettings(options, endpoints);
  const configFile = join(directory, SETTINGS_FILE);
  await writeFile(configFile, JSON.stringify(document, null, 2));

  const provider = await startLocalProvider(directory);
  cleanup.defer(provider.stop);
  notes.push(`A StorageClient for the built-in storage provider is ready to apply in ${provider.manifest}`);

  const startOwnCluster = async (): Promise<ControlPlane> => {
    const builtins = config.clusters.get(DEV_CLUSTER)?.builtins ?? true;
    const controlPlane = await startControlPlane({ directory, builtins });
    cleanup.defer(controlPlane.stop);
    return controlPlane;
  };
  const [controlPlane, cloud] = await Promise.all([
    ownCluster ? startOwnCluster() : undefined,
    startLocalCloud(directory, configFile, createLogger('dev')),
  ]);

  const deployments: Session['deployments'] = {};
  const serve = async ({ cluster, settings, admin }: ServedCluster, index: number): Promise<void> => {
    await installBasics(admin);
    const uid = await clusterUid(admin);
    await resumeAfterUninstall({ kube: admin, table: cloud.table, cluster, newId: randomUUID }, uid);
    // It keeps running all the same, since `stowage rebind` needs its ledger.
    await checkBinding(cloud.table, cluster, admin).catch((error: unknown) => {
      if (!(error instanceof ClusterMismatchError)) throw error;
      halts.push(`${error.message}. For another cluster, use another --state-dir or another AWS endpoint`);
    });
    deployments[uid] = deploymentData(cluster, cloud.env, stringify(document));
    await publishDeployment(admin, deployments[uid], directory);
    if (!options.driver) {
      notes.push(
        (await installStorageClass(admin, { ownCluster }))
          ? `Volumes of the StorageClass "${DEV_CLASS}" are folders in ${join(directory, 'volumes')}`
          : `The StorageClass "${DEV_CLASS}" is another driver's. For folders on this machine, make a class of ${DIRECTORY_DRIVER}`,
      );
    }
    const metricsPort = options.metricsPort === undefined ? 0 : options.metricsPort + index;
    const { webhookHost } = options;
    const bridge = await startLocalBridge({ cluster, settings, admin, cloud, webhookHost, metricsPort });
    cleanup.defer(async () => void (await waitAtMost(systemClock, STOP_GRACE, bridge.stop())));
    notes.push(`Prometheus metrics${config.clusters.size > 1 ? ` of ${cluster}` : ''} are at ${bridge.metricsUrl}`);
  };
  // Every cluster is checked before any is written to.
  const clusters = await Promise.all([...config.clusters].map(connectIfServable));
  await Promise.all(clusters.map(serve));
  if (!ownCluster)
    notes.push('Its webhooks stay in the cluster when it stops. stowage uninstall removes all that it created');

  const stopping = new AbortController();
  const running = cloud.run(stopping.signal);
  cleanup.defer(async () => {
    stopping.abort();
    await waitAtMost(systemClock, STOP_GRACE, running);
  });

  const kubeconfigs = [...config.clusters.values()].flatMap(({ kubeconfig }) => kubeconfig ?? []);
  await writeSession(directory, { pid: process.pid, kubeconfigs, env: cloud.env, deployments });
  return { kubeconfigs, controlPlane, cloud, notes: [...new Set(notes)], halts };
}
