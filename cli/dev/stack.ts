import { writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { stringify } from 'yaml';
import { SECOND, systemClock } from '../../lib/clock.ts';
import type { ClusterSettings } from '../../lib/config/schema.ts';
import { clusterCredentials } from '../../lib/kube/access.ts';
import { Kube } from '../../lib/kube/client.ts';
import { Connection } from '../../lib/kube/transport.ts';
import { ClusterMismatchError, checkBinding } from '../../lib/ledger/binding.ts';
import { createLogger } from '../../lib/log.ts';
import { type LocalCloud, startLocalCloud } from './aws/cloud.ts';
import { type ControlPlane, startControlPlane } from './cluster/control-plane.ts';
import { DIRECTORY_DRIVER, directoryDriver, serveCsi } from './driver/driver.ts';
import { DirectoryVolumes } from './driver/volumes.ts';
import { installBasics, installStorageClass, publishDeployment } from './install.ts';
import { startLocalBridge } from './local-bridge.ts';
import { startLocalProvider } from './provider/local-provider.ts';
import { DEV_CLUSTER, type DevOptions, devSettings } from './settings.ts';
import { lockStateDirectory } from './state-lock.ts';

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

const soonOrNever = (stopping: Promise<unknown>): Promise<unknown> =>
  Promise.race([stopping, systemClock.sleep(STOP_GRACE)]);

/** Starts the whole local stack. `cleanup` gets each part's stop as it starts, so a half-started stack can be undone. */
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
    notes.push(`Volumes of the StorageClass "stowage" are folders in ${join(directory, 'volumes')}`);
  }
  const { document, config, ownCluster } = devSettings(options, endpoints);
  const configFile = join(directory, 'stowage.effective.json');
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

  const serve = async ([cluster, settings]: [string, ClusterSettings]): Promise<void> => {
    const admin = new Kube(new Connection(await clusterCredentials(settings, 'dev')).transport);
    await installBasics(admin);
    // It keeps running all the same, since `stowage rebind` needs its ledger.
    await checkBinding(cloud.table, cluster, admin).catch((error: unknown) => {
      if (!(error instanceof ClusterMismatchError)) throw error;
      halts.push(`${error.message}. For another cluster, use another --state-dir or another AWS endpoint`);
    });
    await publishDeployment(admin, cluster, cloud.env, stringify(document));
    if (!options.driver) await installStorageClass(admin);
    const stopBridge = await startLocalBridge({ cluster, settings, admin, cloud, webhookHost: options.webhookHost });
    cleanup.defer(async () => void (await soonOrNever(stopBridge())));
  };
  await Promise.all([...config.clusters].map(serve));

  const stopping = new AbortController();
  const running = cloud.run(stopping.signal);
  cleanup.defer(async () => {
    stopping.abort();
    await soonOrNever(running);
  });

  const kubeconfigs = [...config.clusters.values()].flatMap(({ kubeconfig }) => kubeconfig ?? []);
  await writeFile(join(directory, 'session.json'), JSON.stringify({ pid: process.pid, kubeconfigs, env: cloud.env }));
  return { kubeconfigs, controlPlane, cloud, notes, halts };
}
