import { storageClient } from '../../functions/storage-client/controller.ts';
import { reconcile } from '../../functions/storage-client/reconcile.ts';
import { storageClients } from '../../functions/storage-client/resource.ts';
import { openProvider } from '../../lib/backends/open.ts';
import { MINUTE } from '../../lib/clock.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { reconcileOnce, runtimeOver, skippingClock } from '../support/in-process.ts';

/** Runs the real reconciler in this process, on the real API server, ledger and provider, so that it can be cut short. */
export function workerFor(cluster, table, client, settings = {}) {
  const clock = skippingClock();

  /** `after(name)` follows every call that changes something. Once it has thrown, the worker is dead. */
  const run = async (after = async (_name) => {}) => {
    let dead = false;
    const guard =
      (call, nameOf) =>
      async (...args) => {
        if (dead) throw new Error('crashed');
        const result = await call(...args);
        const name = nameOf(...args);
        try {
          if (name) await after(name);
        } catch (error) {
          dead = true;
          throw error;
        }
        return result;
      };
    const guarded = (port, writes) => ({
      ...port,
      ...Object.fromEntries(writes.map((method) => [method, guard(port[method], () => method)])),
    });
    // Every run comes after the last one's lease and backoff.
    clock.skip(2 * MINUTE);
    const transport = guard(
      cluster.connection.transport,
      ({ method, path }) => method !== 'GET' && `${method} ${path}`,
    );
    const name = 'in-process';
    // Binding the cluster's name is a write too, and none of the reconciler's.
    await runtimeOver(cluster.connection.transport, { cluster: name, table }).runtime.cluster(name);
    const { runtime } = runtimeOver(transport, {
      cluster: name,
      settings: { concerns: { 'storage-client': 'on' }, storageClient: settings },
      clock,
      table: guarded(table, ['put', 'delete']),
      openProvider: async (address) => guarded(await openProvider(address), ['onboard', 'offboard']),
    });
    await reconcileOnce(await runtime.cluster(name), storageClient, reconcile, keyOf(storageClients, client)).catch(
      (error) => {
        if (!dead) throw error;
      },
    );
    return dead;
  };

  return {
    run,
    /** Says whether the run got as far as its `count`th change. */
    crashAfter(count) {
      let calls = 0;
      return run(async () => {
        if (++calls === count) throw new Error('crashed');
      });
    },
  };
}
