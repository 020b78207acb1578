import type { VolumeBackend } from '../backends/backend.ts';
import type { OpenProvider } from '../backends/provider/provider.ts';
import { type Clock, SECOND } from '../clock.ts';
import type { DriverSettings } from '../config/driver.ts';
import { type ClusterSettings, type Config, isEnabled } from '../config/schema.ts';
import { InputError } from '../errors.ts';
import { Kube } from '../kube/client.ts';
import type { Transport } from '../kube/transport.ts';
import { checkBinding } from '../ledger/binding.ts';
import { Entries } from '../ledger/entries.ts';
import { checkRestoreId } from '../ledger/mark.ts';
import type { Table } from '../ledger/table.ts';
import type { Logger } from '../log.ts';
import { Memo } from './memo.ts';
import type { Message } from './request.ts';

/** The controllers' work queues. Delivery may be late, repeated or out of order, and the sweep makes up for a loss. */
export interface Queues {
  /** Throws unless every message was accepted. Some may have been. */
  send(controller: string, messages: readonly (Message & { delayMs?: number })[]): Promise<void>;
}

/** Publishes figures. A name that ends in `Seconds` is a time, and any other is a count. */
export type Metrics = (values: Record<string, number>, dimensions?: Record<string, string>) => void;

interface Basics {
  clock: Clock;
  /** In [0, 1). */
  random(): number;
  newId(): string;
  log: Logger;
  table: Table;
  /** Connects to a storage provider's gRPC service. */
  openProvider: OpenProvider;
}

/** Everything outside the process. A host gives the real ones, and the fault campaign gives simulated ones. */
export interface Ports extends Basics {
  config: Config;
  metrics: Metrics;
  queues: Queues;
  connect(cluster: string, settings: ClusterSettings): Promise<Transport>;
  openBackend(cluster: string, driver: string, settings: DriverSettings): Promise<VolumeBackend>;
}

/** A connection to one cluster, whose kube-system UID matches the one that the ledger has for its name. */
export interface Cluster extends Basics {
  /** The cluster's name. */
  cluster: string;
  /** kube-system's UID. */
  clusterUid: string;
  /** Names the last restore of the ledger or of etcd from a backup. Undefined if none has been noticed. */
  restoreId?: string;
  /** Returns a connector, by name, for each cluster in which a controller is on. Absent in a command. */
  fleet?(controller: string): ReadonlyMap<string, () => Promise<Cluster>>;
  settings: ClusterSettings;
  kube: Kube;
  entries: Entries;
  /** A cache that lasts as long as the process. It can be lost at any time, so it may only be used to save reads. */
  memo: Memo;
  backend(driver: string): Promise<VolumeBackend>;
}

export interface Runtime extends Ports {
  /** Rejects if the cluster is unreachable, or with a ClusterMismatchError if it is halted. */
  cluster(name: string): Promise<Cluster>;
}

const BINDING_CHECK_INTERVAL = 5 * SECOND;

/** Caches each key's result for `lifetime`. A failure is not cached. */
function cached<T>(clock: Clock, lifetime: number, load: (key: string) => Promise<T>): (key: string) => Promise<T> {
  const results = new Map<string, { value: Promise<T>; until: number }>();
  return (key) => {
    const known = results.get(key);
    if (known && clock.now() < known.until) return known.value;
    const value = load(key);
    results.set(key, { value, until: clock.now() + lifetime });
    value.catch(() => results.delete(key));
    return value;
  };
}

export function createRuntime<HostPorts extends Ports>(ports: HostPorts): HostPorts & Runtime {
  const { clock, random, newId, table, openProvider } = ports;
  const basics = { clock, random, newId, table, openProvider };

  const connect = cached(clock, Infinity, async (cluster): Promise<Omit<Cluster, 'clusterUid'>> => {
    const settings = ports.config.clusters.get(cluster);
    if (!settings) throw new InputError(`no cluster "${cluster}" is configured`);
    const backend = cached(clock, Infinity, async (driver) => {
      const driverSettings = settings.drivers.get(driver);
      if (!driverSettings) throw new InputError(`no driver "${driver}" is configured`);
      return ports.openBackend(cluster, driver, driverSettings);
    });
    const kube = new Kube(await ports.connect(cluster, settings), clock);
    const log = ports.log.child({ cluster });
    const entries = new Entries(table, cluster);
    return { ...basics, log, cluster, settings, kube, backend, entries, memo: new Memo() };
  });

  const cluster = cached(clock, BINDING_CHECK_INTERVAL, async (name): Promise<Cluster> => {
    const connected = await connect(name);
    const bound = { ...connected, clusterUid: await checkBinding(table, name, connected.kube) };
    return { ...bound, restoreId: await checkRestoreId(bound), fleet };
  });
  const fleet: Cluster['fleet'] = (controller) =>
    new Map(
      [...ports.config.clusters]
        .filter(([, settings]) => isEnabled(settings, controller))
        .map(([name]) => [name, () => cluster(name)]),
    );

  return { ...ports, cluster };
}
