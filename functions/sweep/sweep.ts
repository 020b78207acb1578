import { SECOND } from '../../lib/clock.ts';
import { type Concern, enabledConcerns } from '../../lib/config/schema.ts';
import { errorMessage } from '../../lib/errors.ts';
import { type Resource, resourcePath } from '../../lib/kube/resources.ts';
import { LEDGER_FORMAT } from '../../lib/ledger/table.ts';
import { hintsForListed, type Trigger } from '../../lib/loop/trigger.ts';
import type { Cluster, Runtime } from '../../lib/runtime.ts';
import { TRIGGERS } from '../triggers.ts';
import { listIsDue, wakeDelay } from './plan.ts';

export interface SweepOptions {
  /** List the cluster now, whatever the pace. */
  full?: boolean;
}

/** Lets every task finish, so that one failure starves none of the others, and then reports them all. */
async function runAll(tasks: Promise<void>[]): Promise<void> {
  const results = await Promise.allSettled(tasks);
  const errors = results.flatMap((result) => (result.status === 'rejected' ? [result.reason] : []));
  if (errors.length > 0) throw new AggregateError(errors, errors.map(errorMessage).join('; '));
}

async function wakeEntries(
  { queues, metrics }: Runtime,
  { cluster, settings, entries, clock }: Cluster,
): Promise<void> {
  const all = await entries.list();
  const now = clock.now();
  const oldest = all.reduce((time, entry) => Math.min(time, entry.createdAt), now);
  metrics({ LedgerEntries: all.length, OldestEntryAgeSeconds: (now - oldest) / SECOND });
  await runAll(
    enabledConcerns(settings).map((concern) => {
      const messages = all
        .filter((entry) => entry.concern === concern)
        .map((entry) => ({ ...entry.object, cluster, delayMs: wakeDelay(entry, now) }))
        .filter(({ delayMs }) => delayMs !== undefined);
      return queues.send(concern, messages);
    }),
  );
}

async function wakeListed(
  { queues }: Runtime,
  { cluster, settings, kube }: Cluster,
  resource: Resource,
  listeners: { concern: Concern; trigger: Trigger }[],
): Promise<void> {
  for await (const { items } of kube.pages(resource)) {
    for (const { concern, trigger } of listeners) {
      const hints = items.flatMap((object) => hintsForListed(trigger, object, settings));
      await queues.send(
        concern,
        hints.map((hint) => ({ ...hint, cluster })),
      );
    }
  }
}

async function wakeObjects(runtime: Runtime, cluster: Cluster, { full }: SweepOptions): Promise<void> {
  const { table, settings, clock } = cluster;
  const marker = { pk: `${cluster.cluster}#cluster`, sk: 'sweep' };
  const now = clock.now();
  const listAll = full || listIsDue(Number((await table.get(marker))?.listedAt ?? 0), settings.sweep.listInterval, now);
  const listeners = enabledConcerns(settings)
    .flatMap((concern) => TRIGGERS[concern].map((trigger) => ({ concern, trigger })))
    .filter(({ trigger }) => trigger.sweep === 'every-run' || (listAll && trigger.sweep !== 'never'));
  const byResource = Map.groupBy(listeners, ({ trigger }) => resourcePath(trigger.resource));
  await runAll(
    [...byResource.values()].flatMap((group) =>
      group[0] ? [wakeListed(runtime, cluster, group[0].trigger.resource, group)] : [],
    ),
  );
  if (listAll) await table.put({ ...marker, v: LEDGER_FORMAT, listedAt: now });
}

export async function sweepCluster(runtime: Runtime, name: string, options: SweepOptions = {}): Promise<void> {
  try {
    const cluster = await runtime.cluster(name);
    await runAll([wakeEntries(runtime, cluster), wakeObjects(runtime, cluster, options)]);
  } catch (cause) {
    throw new Error(`sweep of ${name}: ${errorMessage(cause)}`, { cause });
  }
}

/** Wakes whatever a lost message left asleep. */
export function sweep(runtime: Runtime, options: SweepOptions = {}): Promise<void> {
  return runAll([...runtime.config.clusters.keys()].map((name) => sweepCluster(runtime, name, options)));
}
