import { randomUUID } from 'node:crypto';
import { pino } from 'pino';
import { SETTINGS_SCHEMA } from '../../functions/index.ts';
import { systemClock } from '../../lib/clock.ts';
import { resolveConfig } from '../../lib/config/resolve.ts';
import { decodeMessage, encodeMessage } from '../../lib/hosts/lambda/message.ts';
import { namespaces } from '../../lib/kube/resources.ts';
import { createRuntime } from '../../lib/runtime/ports.ts';
import { fromStoredKey } from '../../lib/runtime/request.ts';
import { createScope } from '../../lib/runtime/scope.ts';
import { ApiServer } from '../faults/sim/api-server.ts';
import { MemoryTable } from '../faults/sim/table.ts';

const SILENT = pino({ level: 'silent' });

/** Returns the settings of a deployment whose one cluster has these. */
export const configOf = (settings = {}, cluster = 'dev') =>
  resolveConfig({ ...settings, clusters: { [cluster]: { kubeconfig: 'unused' } } }, 'test', SETTINGS_SCHEMA);

/** The system's clock, which `skip` puts forward. */
export function skippingClock() {
  let skipped = 0;
  return {
    ...systemClock,
    now: () => Date.now() + skipped,
    skip(milliseconds: number) {
      skipped += milliseconds;
    },
  };
}

const directly = async (effect) => effect();

/** A ledger in memory. `around(effect, method, args)` runs each call. */
export function ledgerInMemory(memory = new MemoryTable(), around = directly) {
  const operation = (name) => [name, (...args) => around(() => memory[name](...args), name, args)];
  return Object.fromEntries(['get', 'query', 'put', 'update', 'delete'].map(operation));
}

/** The simulation's API server, with the namespaces that Stowage expects and none of Kubernetes' controllers. */
export function apiInMemory(now = Date.now) {
  const api = new ApiServer(now, randomUUID);
  for (const name of ['kube-system', 'stowage-system', 'default']) api.create(namespaces, { metadata: { name } });
  return api;
}

/**
 * The real runtime in the test's own process, for one cluster behind `transport`. `ports` replace its other ports.
 * Its queues keep what a function would read.
 */
export function runtimeOver(transport, { settings = {}, cluster = 'dev', brokenQueue = undefined, ...ports } = {}) {
  const sent = [];
  const { config = configOf({ builtins: false, ...settings }, cluster) } = ports;
  const queues = {
    async send(controller, messages) {
      if (controller === brokenQueue && messages.length > 0) throw new Error(`${controller} is down`);
      sent.push(...messages.map((message) => ({ controller, ...decodeMessage(encodeMessage(message)) })));
    },
    async defer() {},
  };
  const runtime = createRuntime({
    config,
    clock: systemClock,
    queues,
    random: Math.random,
    newId: randomUUID,
    log: SILENT,
    metrics() {},
    table: ledgerInMemory(),
    connect: async () => transport,
    ...ports,
  });
  return { runtime, sent, settings: config.clusters.get(cluster) };
}

/**
 * An API server and a ledger in memory, on which nothing happens unless the test asks. `start` gives a new execution
 * environment over them, as `runtimeOver` does. Its `around(effect)` runs each call to either, and its
 * `intercept(request)` may answer in the API server's place.
 */
export function clusterInMemory({ clock, ...shared }) {
  const api = apiInMemory(clock.now);
  const ledger = new MemoryTable();
  function start({ around = directly, intercept = undefined, ...ports } = {}) {
    const transport = async (request) => (await intercept?.(request)) ?? around(() => api.handle(request, 'stowage'));
    return runtimeOver(transport, { clock, table: ledgerInMemory(ledger, around), ...shared, ...ports });
  }
  return { api, ledger, start };
}

/** Runs one attempt at `request`, as a function would in `cluster`, and returns its result. */
export function reconcileOnce(cluster, controller, reconcile, request) {
  const { signal } = new AbortController();
  const typed = request.type ? request : fromStoredKey(request, controller.taskKinds);
  const attempt = { request: typed, retryTokens: ['message'], signal, log: cluster.log, enqueue: async () => {} };
  return reconcile(createScope(cluster, controller, attempt));
}
