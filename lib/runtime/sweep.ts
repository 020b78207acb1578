import { adoptableDrivers } from '../adoption/election.ts';
import { enqueueRenewals } from '../adoption/renew.ts';
import { MINUTE, SECOND } from '../clock.ts';
import { type ClusterSettings, isEnabled } from '../config/schema.ts';
import { errorMessage } from '../errors.ts';
import { surveyHealth } from '../health/survey.ts';
import type { KubeObject } from '../kube/objects.ts';
import { type Resource, resourcePath } from '../kube/resources.ts';
import { dueAt, type Entry } from '../ledger/entry.ts';
import { advanceMark } from '../ledger/mark.ts';
import { LEDGER_FORMAT } from '../ledger/table.ts';
import type { Controller } from './controller.ts';
import type { Cluster, Runtime } from './ports.ts';
import { fromStoredKey, keyOf, type Request } from './request.ts';
import { type ListComparison, reportUnreadable, requestsForListed, type Watch } from './watch.ts';

const SWEEP_INTERVAL = MINUTE;

/**
 * Returns how long to delay a message so that it arrives when its entry is due, or undefined if a later sweep will be
 * in time. An early message would be dropped as a duplicate of the one that waits out the backoff, which may be lost.
 */
export function enqueueDelay(entry: Entry, now: number): number | undefined {
  const remaining = dueAt(entry) - now;
  return remaining <= SWEEP_INTERVAL ? Math.max(0, remaining) : undefined;
}

/** Half an interval of slack keeps a schedule that fires a little early from skipping a turn. */
export function listIsDue(listedAt: number, listInterval: number, now: number): boolean {
  return now - listedAt >= listInterval - SWEEP_INTERVAL / 2;
}

export interface SweepOptions {
  /** List every kind now, without waiting for `sweep.listInterval`. */
  full?: boolean;
  /** Also probe the controllers, and write each cluster's health report. */
  survey?: boolean;
}

interface SweepScope extends Cluster, Pick<Runtime, 'queues' | 'metrics'> {
  controllers: readonly Controller[];
}

interface Listener {
  controller: string;
  watch: Watch;
}

type Comparison = Pick<ListComparison, 'add'> & { end(): Promise<void> };

/** Lets every task finish, so that one failure starves none of the others, and then reports them all. */
async function runAll(tasks: Promise<void>[]): Promise<void> {
  const results = await Promise.allSettled(tasks);
  throwAll(results.flatMap((result) => (result.status === 'rejected' ? [result.reason] : [])));
}

function throwAll(errors: unknown[]): void {
  if (errors.length > 0) throw new AggregateError(errors, errors.map(errorMessage).join('; '));
}

const enabledIn = ({ controllers, settings }: SweepScope): Controller[] =>
  controllers.filter(({ name }) => isEnabled(settings, name));

async function enqueueEntries(scope: SweepScope): Promise<void> {
  const { cluster, clock, log, queues, metrics } = scope;
  const { entries: all, unreadable } = await scope.entries.listAll(scope.controllers);
  for (const { key, reason } of unreadable) log.error({ item: key, error: reason }, 'ledger entry skipped');
  const now = clock.now();
  const oldest = all.reduce((time, entry) => Math.min(time, entry.createdAt), now);
  metrics({ LedgerEntries: all.length, OldestEntryAgeSeconds: (now - oldest) / SECOND });
  await runAll(
    enabledIn(scope).map(({ name: controller, taskKinds }) => {
      const messages = all
        .filter((entry) => entry.controller === controller)
        .map((entry) => ({
          ...fromStoredKey({ ...entry.object, views: entry.views }, taskKinds),
          cluster,
          delayMs: enqueueDelay(entry, now),
        }))
        .filter(({ delayMs }) => delayMs !== undefined);
      return queues.send(controller, messages);
    }),
  );
  // A failed sweep raises an alarm. Nothing else would show that an unreadable entry's work is stuck.
  if (unreadable.length > 0) throw new Error(`${unreadable.length} of the ledger's entries cannot be read`);
}

async function send({ queues, cluster }: SweepScope, controller: string, requests?: Request[]): Promise<void> {
  const messages = requests?.map((request) => ({ ...request, cluster }));
  if (messages) await queues.send(controller, messages);
}

/** Returns the requests for a page of objects. An object on which the watch throws is reported and skipped. */
async function requestsForPage(scope: SweepScope, watch: Watch, objects: KubeObject[]): Promise<Request[]> {
  const reports: Promise<void>[] = [];
  const requests = objects.flatMap((object) => {
    try {
      return requestsForListed(watch, object, scope.settings);
    } catch (error) {
      reports.push(reportUnreadable(scope, watch.resource, keyOf(watch.resource, object), error));
      return [];
    }
  });
  await Promise.all(reports);
  return requests;
}

/** Begins a watch's `compareList`. A failure is thrown only by `end`, so that the list still serves every watch. */
async function beginComparison(scope: SweepScope, { controller, watch }: Listener): Promise<Comparison> {
  try {
    const comparison = await watch.compareList?.(scope);
    return { add: (page) => comparison?.add(page), end: async () => send(scope, controller, await comparison?.end()) };
  } catch (error) {
    return { add: () => {}, end: async () => throwAll([error]) };
  }
}

/** A queue that fails is left out of the later pages, so that the other controllers still get theirs. */
async function enqueueListed(
  scope: SweepScope,
  resource: Resource,
  listeners: Listener[],
  changedIn: string[] | undefined,
): Promise<void> {
  const failures = new Map<string, unknown>();
  const comparisons = await Promise.all(listeners.map((listener) => beginComparison(scope, listener)));
  for await (const page of scope.kube.pages(resource, { allowInconsistent: true })) {
    for (const comparison of comparisons) comparison.add(page);
    for (const { controller, watch } of listeners) {
      if (failures.has(controller)) continue;
      const requests = await requestsForPage(scope, watch, page.items);
      const messages = requests.map((request) => ({ ...request, changedIn, cluster: scope.cluster }));
      await scope.queues.send(controller, messages).catch((error: unknown) => failures.set(controller, error));
    }
  }
  const failedSends = [...failures.values()].map((error) => Promise.reject(error));
  await runAll([...comparisons.map(({ end }) => end()), ...failedSends]);
}

/** Lists the watched kinds every `listInterval`. A kind whose list failed is listed by each sweep until it works. */
async function enqueueObjects(scope: SweepScope, { full }: SweepOptions): Promise<void> {
  const { table, settings, clock, restoreId } = scope;
  const key = { pk: `${scope.cluster}#cluster`, sk: 'sweep' };
  const now = clock.now();
  const last = ((await table.get(key)) ?? {}) as { listedAt?: number; unlisted?: string[]; era?: string };
  const { listedAt = 0, unlisted = [] } = last;
  const listAll = full || last.era !== restoreId || listIsDue(listedAt, settings.sweep.listInterval, now);
  const isDue = ({ sweep, resource }: Watch): boolean =>
    sweep === 'every-run' || (sweep !== 'never' && (listAll || unlisted.includes(resource.kind)));
  const listeners = enabledIn(scope)
    .flatMap(({ name, watches }) => watches.map((watch) => ({ controller: name, watch })))
    .filter(({ watch }) => isDue(watch));

  const failures = new Map<string, unknown>();
  const byResource = Map.groupBy(listeners, ({ watch }) => resourcePath(watch.resource));
  await Promise.all(
    [...byResource.values()].map(async (group) => {
      const { resource } = (group[0] as Listener).watch;
      // Only a full list makes up for lost events. Between those, `changedIn: []` says that no namespace has changed.
      const changedIn = listAll || unlisted.includes(resource.kind) ? undefined : [];
      await enqueueListed(scope, resource, group, changedIn).catch((error: unknown) =>
        failures.set(resource.kind, error),
      );
    }),
  );
  if (listAll || unlisted.length > 0) {
    const progress = { era: restoreId, listedAt: listAll ? now : listedAt, unlisted: [...failures.keys()] };
    await table.put({ ...key, v: LEDGER_FORMAT, ...progress });
  }
  throwAll([...failures.values()]);
}

export function sweepCluster(scope: SweepScope, options: SweepOptions = {}): Promise<void> {
  const drivers = adoptableDrivers(scope.settings).map((driver) => enqueueRenewals(scope, driver));
  const due = enabledIn(scope).map(async ({ name, dueRequests }) => send(scope, name, await dueRequests?.(scope)));
  return runAll([enqueueEntries(scope), ...due, enqueueObjects(scope, options), ...drivers]);
}

/**
 * Enqueues, in every cluster, the ledger entries that are due and the objects that have work. So a lost message only
 * delays its work.
 */
export function sweep(runtime: Runtime, controllers: readonly Controller[], options: SweepOptions = {}): Promise<void> {
  const { queues, metrics } = runtime;
  const sweepNamed = async ([name, settings]: [string, ClusterSettings]): Promise<void> => {
    const errors: unknown[] = [];
    const noteError = (error: unknown): undefined => void errors.push(error);
    const cluster = await runtime.cluster(name).catch(noteError);
    if (cluster) {
      const scope = { ...cluster, queues, metrics, controllers };
      await runAll([advanceMark(cluster), sweepCluster(scope, options)]).catch(noteError);
    }
    const swept = errors.length === 0;
    if (options.survey) errors.push(...(await surveyHealth(runtime, { name, settings, controllers, cluster, swept })));
    const [cause] = errors;
    if (errors.length > 0) throw new Error(`sweep of ${name}: ${errorMessage(cause)}`, { cause });
  };
  return runAll([...runtime.config.clusters].map(sweepNamed));
}
