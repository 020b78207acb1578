import { resolve } from 'node:path';
import * as z from 'zod';
import { SETTINGS_SCHEMA } from '../functions/index.ts';
import { readConfigDocument } from '../lib/config/load.ts';
import { type ConfigDocument, resolveConfig } from '../lib/config/resolve.ts';
import type { Config } from '../lib/config/schema.ts';
import { InputError } from '../lib/errors.ts';
import { validate } from '../lib/validate.ts';

export interface DevOptions {
  kubeconfig?: string;
  stateDir: string;
  builtins?: 'on' | 'off';
  /** Endpoints by driver name. */
  driver?: Record<string, string>;
  webhookHost: string;
  /** The first cluster's port; the others take the next ones. Without it, each gets a free port. */
  metricsPort?: number;
  config?: string;
}

export const DEV_CLUSTER = 'dev';

interface DevSettings {
  document: ConfigDocument;
  config: Config;
  /** No cluster was named, so one has to be started. */
  ownCluster: boolean;
}

const driverSections = z.record(z.string(), z.record(z.string(), z.unknown()).nullable()).nullish();

const switches = z.record(z.string(), z.unknown()).optional();

/** Dev runs a storage provider to try, so it asks for StorageClient unless the file says otherwise. */
const withStorageClient = (concerns: unknown, source: string, path: string[]): object => ({
  'storage-client': 'on',
  ...validate(switches, concerns, source, [...path, 'concerns']),
});

/** The settings file with the flags laid over it. `endpoints` are those of the drivers to serve. */
export function devSettings(options: DevOptions, endpoints: Record<string, string>): DevSettings {
  const file = options.config ? readConfigDocument(options.config) : { clusters: {} as ConfigDocument['clusters'] };
  const named = Object.keys(file.clusters).length > 0;
  if (named && options.kubeconfig) {
    throw new InputError(`--kubeconfig cannot be combined with the clusters that ${options.config} lists`);
  }
  const kubeconfig = resolve(options.kubeconfig ?? resolve(options.stateDir, 'kubeconfig'));
  const document: ConfigDocument = { ...file, clusters: named ? file.clusters : { [DEV_CLUSTER]: { kubeconfig } } };
  const source = options.config ?? 'flags';
  const drivers = { ...validate(driverSections, document.drivers, source, ['drivers']) };
  for (const [name, endpoint] of Object.entries(endpoints)) drivers[name] = { ...drivers[name], endpoint };
  document.drivers = drivers;
  document.builtins = options.builtins ?? document.builtins;
  document.concerns = withStorageClient(document.concerns, source, []);
  for (const [name, own] of Object.entries(document.clusters)) {
    if (own.concerns) own.concerns = withStorageClient(own.concerns, source, ['clusters', name]);
  }
  document.sweep ??= { listInterval: '1m' };
  const config = resolveConfig(document, source, SETTINGS_SCHEMA);
  return { document, config, ownCluster: !named && !options.kubeconfig };
}
