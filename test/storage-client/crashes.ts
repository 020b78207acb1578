import { randomUUID } from 'node:crypto';
import { pino } from 'pino';
import { openProvider } from '../../functions/storage-client/provider-grpc.ts';
import { reconcilerWith } from '../../functions/storage-client/reconcile.ts';
import { storageClients } from '../../functions/storage-client/resource.ts';
import { MINUTE } from '../../lib/clock.ts';
import { clusterSettings } from '../../lib/config/schema.ts';
import { Kube } from '../../lib/kube/client.ts';
import { Entries } from '../../lib/ledger/entries.ts';
import { keyOf } from '../../lib/loop/message.ts';

/** Runs the real reconciler in this process, on the real API server, ledger and provider, so that it can be cut short. */
export function workerFor(cluster, table, client, storageClient = {}) {
  let skipped = 0;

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
    skipped += 2 * MINUTE;
    const context = {
      cluster: 'in-process',
      clusterUid: 'uid',
      concern: 'storage-client',
      messageIds: ['message'],
      settings: clusterSettings.parse({ storageClient }),
      clock: { now: () => Date.now() + skipped },
      random: Math.random,
      newId: randomUUID,
      log: pino({ enabled: false }),
      kube: new Kube(
        guard(cluster.connection.transport, ({ method, path }) => method !== 'GET' && `${method} ${path}`),
      ),
      entries: new Entries(guarded(table, ['put', 'delete']), 'in-process'),
    };
    const open = async (address) => guarded(await openProvider(address), ['onboard', 'offboard']);
    await reconcilerWith(open)(context, keyOf(storageClients, client)).catch((error) => {
      if (!dead) throw error;
    });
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
