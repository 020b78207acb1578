import { afterAll } from 'vitest';
import { startCluster } from './cluster.ts';
import { startDriver } from './driver.ts';
import { startProxy } from './proxy.ts';
import { Parts } from './scratch.ts';
import { startStowage } from './stowage.ts';

/** Parts that stop after the last test of the file, or of the suite that is being declared. */
export function partsOfSuite() {
  const parts = new Parts();
  afterAll(() => parts.disposeAsync());
  return parts;
}

/**
 * The harness for tests on a real API server. Await it at the top of a test file. It starts a cluster, CSI drivers and
 * `stowage dev`, and stops them after the file's last test.
 * - `drivers` has the options of `startDriver` under names of the test's choosing, each with its `settings` for Stowage.
 * - With `proxied`, Stowage reaches the API server through a proxy that can hold or expire its watches.
 * - `prepare(cluster)` runs before Stowage starts.
 * - In a `beforeAll`, give it the suite's `parts`.
 */
export async function startHarness({
  builtins = false,
  scheduler = false,
  drivers = {},
  config = {},
  proxied = false,
  prepare = undefined,
  env = {},
  parts = partsOfSuite(),
} = {}) {
  // If it fails at the top of a file, no afterAll runs.
  await using starting = new Parts();
  const { own } = starting;
  const cluster = await own(startCluster({ builtins, scheduler }));
  await prepare?.(cluster);
  const proxy = proxied ? await own(startProxy(cluster)) : undefined;

  const running = {};
  const sections = {};
  for (const [key, { settings = {}, ...options }] of Object.entries(drivers)) {
    running[key] = await own(startDriver(options));
    sections[running[key].name] = settings;
  }
  const withDrivers = { ...config, drivers: { ...config.drivers, ...sections } };
  const stowage = await own(
    startStowage({ cluster: proxy ?? cluster, drivers: Object.values(running), config: withDrivers, env }),
  );

  parts.use(starting.move());
  return { cluster, proxy, drivers: running, stowage };
}
