import { type Replacer, sidecarsOf, withControllers } from '../adoption/election.ts';
import { reportLeadership, whoServes } from '../adoption/leadership.ts';
import { MINUTE } from '../clock.ts';
import type { EntryDescription } from '../commands/hooks.ts';
import { type ClusterSettings, isEnabled } from '../config/schema.ts';
import { Entries } from '../ledger/entries.ts';
import type { Entry } from '../ledger/entry.ts';
import { listNames } from '../list-names.ts';
import type { Controller } from '../runtime/controller.ts';
import type { Cluster, Runtime } from '../runtime/ports.ts';
import { describeKey } from '../runtime/request.ts';
import { buildReport, type FullReport, type ObservedDriver } from './build-report.ts';
import { readAnswers, readDriverProbe } from './probe.ts';
import { readReport, silenceSeconds, type WorkSummary, writeReport } from './report.ts';

export interface Survey {
  name: string;
  settings: ClusterSettings;
  controllers: readonly Controller[];
  /** Undefined if the sweep could not reach it. The ledger and the queues are surveyed all the same. */
  cluster: Cluster | undefined;
  swept: boolean;
}

const STUCK_AFTER = 30 * MINUTE;

type DescribedEntry = Entry & { description: EntryDescription };

/**
 * Returns the old entries that only an operator can end: those that say so, and those of a volume that exists without a
 * PV. Creates of unknown result count only if they span namespaces, since one tenant's may fail for what it asks for.
 */
function stuckEntries(entries: DescribedEntry[], now: number): DescribedEntry[] {
  const old = entries.filter(
    ({ createdAt, description }) => (description.volume || description.needsOperator) && now - createdAt > STUCK_AFTER,
  );
  const isCertain = ({ description }: DescribedEntry): boolean =>
    description.needsOperator || description.volume?.handle !== undefined;
  const namespacesInDoubt = new Set(old.filter((entry) => !isCertain(entry)).map(({ object }) => object.namespace));
  return namespacesInDoubt.size > 1 ? old : old.filter(isCertain);
}

function groupWork(entries: DescribedEntry[]): WorkSummary['groups'] {
  const groups = new Map<string, WorkSummary['groups'][number]>();
  for (const { controller, createdAt, description } of entries) {
    const { state } = description;
    const { count = 0, oldestAt = createdAt } = groups.get(`${controller} ${state}`) ?? {};
    const group = { controller, state, count: count + 1, oldestAt: Math.min(oldestAt, createdAt) };
    groups.set(`${controller} ${state}`, group);
  }
  return [...groups.values()];
}

async function observeWork({ table, clock, log, newId }: Runtime, { name, controllers }: Survey): Promise<WorkSummary> {
  const { entries, unreadable } = await new Entries(table, name).listAll(controllers);
  const described = controllers.flatMap(({ name: owner, describeEntry }) =>
    entries
      .filter(({ controller }) => controller === owner)
      .map((entry) => ({ ...entry, description: describeEntry(entry) })),
  );
  const others = await Promise.all(controllers.map((each) => each.stuck?.({ table, cluster: name, newId }) ?? []));
  const stuck = [...stuckEntries(described, clock.now()).map(({ object }) => describeKey(object)), ...others.flat()];
  if (stuck.length > 0) log.error({ cluster: name, keys: listNames(stuck) }, 'entries are stuck');
  return { groups: groupWork(described), stuck: stuck.length, unreadable: unreadable.length };
}

/** Reads the Leases live, since a controller that has stopped cannot report the fail-back that follows. */
export async function observeDriver(cluster: Cluster, all: readonly Replacer[], name: string): Promise<ObservedDriver> {
  const { settings } = cluster;
  const leadership = await reportLeadership(cluster, all, name);
  const controllers = withControllers(all, sidecarsOf(leadership.provisionerOnly)).map(({ controller }) => controller);
  if (!settings.drivers.get(name)?.sidecars) return { name, leadership, controllers };
  const probes = withControllers(all)
    .filter(({ controller }) => isEnabled(settings, controller))
    .map(async ({ controller }) => [controller, await readDriverProbe(cluster, controller, name)] as const);
  return { name, leadership, controllers, probes: new Map(await Promise.all(probes)) };
}

/** Publishes the metrics that the alarms watch, and logs their causes. */
function publish({ metrics, log }: Runtime, cluster: string, report: FullReport): void {
  const { consumers, work, drivers } = report;
  for (const health of consumers) {
    const [concern, seconds] = [health.controller, silenceSeconds(health, report)];
    if (seconds > 0) log.warn({ cluster, concern, seconds: Math.round(seconds) }, 'probe unanswered');
    for (const problem of health.problems) log.error({ cluster, concern, ...problem }, 'probe failed');
  }
  for (const { name: driver, leadership, lost } of drivers.filter(({ probes }) => probes)) {
    if (lost)
      log.error({ cluster, driver, state: leadership.state }, `the driver is served by ${whoServes(leadership)}`);
    metrics({ FailedBackDrivers: Number(lost) });
  }
  metrics({
    ConsumerSilenceSeconds: Math.max(0, ...consumers.map((health) => silenceSeconds(health, report))),
    FailedProbes: consumers.filter(({ problems }) => problems.length > 0).length,
    ...(work && { StuckEntries: work.stuck }),
  });
}

/**
 * The sweep's part: it makes the report, stores it, publishes its metrics, and sends the next probes. What cannot be
 * read is left out of the report. Returns the errors that it met.
 */
export async function surveyHealth(runtime: Runtime, survey: Survey): Promise<unknown[]> {
  const { table, clock, queues } = runtime;
  const { name, settings, cluster } = survey;
  const errors: unknown[] = [];
  const noteError = (error: unknown): undefined => void errors.push(error);
  const [previous, answers, work, ...observed] = await Promise.all([
    readReport(table, name).catch(noteError),
    readAnswers(table, name).catch(noteError),
    observeWork(runtime, survey).catch(noteError),
    ...[...settings.drivers.keys()].map(
      (driver) => cluster && observeDriver(cluster, survey.controllers, driver).catch(noteError),
    ),
  ]);
  const at = clock.now();
  const swept = survey.swept && errors.length === 0;
  const controllers = survey.controllers.map((each) => each.name).filter((each) => isEnabled(settings, each));
  const drivers = observed.filter((driver) => driver !== undefined);
  const report = buildReport({ at, swept, previous, controllers, answers, work, drivers });
  publish(runtime, name, report);
  await Promise.all([
    writeReport(table, name, report).catch(noteError),
    ...controllers.map((controller) =>
      queues.send(controller, [{ type: 'probe', cluster: name, sentAt: at }]).catch(noteError),
    ),
  ]);
  return errors;
}
