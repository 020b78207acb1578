import { type Replacer, sidecarsOf, withControllers } from '../adoption/election.ts';
import { reportLeadership, whoServes } from '../adoption/leadership.ts';
import { MINUTE } from '../clock.ts';
import type { EntryDescription } from '../commands/hooks.ts';
import { type ClusterSettings, isEnabled } from '../config/schema.ts';
import { Entries } from '../ledger/entries.ts';
import type { Entry } from '../ledger/entry.ts';
import type { Table } from '../ledger/table.ts';
import { listNames } from '../list-names.ts';
import { readBreaker } from '../runtime/breaker/breaker.ts';
import { openSince } from '../runtime/breaker/state.ts';
import type { Controller } from '../runtime/controller.ts';
import type { Cluster, Runtime } from '../runtime/ports.ts';
import { describeKey } from '../runtime/request.ts';
import { buildReport, type FullReport, type Observations, type ObservedDriver } from './build-report.ts';
import { standingOutage } from './outage.ts';
import { type DriverProbe, driverProbeKey, readAnswers, readDriverProbe } from './probe.ts';
import { isRecent, readReport, silenceSeconds, type WorkSummary, writeReport } from './report.ts';

interface Survey {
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
  return [...Map.groupBy(entries, ({ controller }) => controller)].flatMap(([controller, own]) =>
    [...Map.groupBy(own, ({ description }) => description.state)].map(([state, group]) => {
      const oldestAt = group.reduce((oldest, { createdAt }) => Math.min(oldest, createdAt), Infinity);
      return { controller, state, count: group.length, oldestAt };
    }),
  );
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
async function observeDriver(cluster: Cluster, all: readonly Replacer[], name: string): Promise<ObservedDriver> {
  const { settings, table } = cluster;
  const leadership = await reportLeadership(cluster, all, name);
  const controllers = withControllers(all, sidecarsOf(leadership.provisionerOnly)).map(({ controller }) => controller);
  if (!settings.drivers.get(name)?.sidecars) return { name, leadership, controllers };
  const probes = new Map<string, DriverProbe | undefined>();
  for (const { controller } of withControllers(all).filter((each) => isEnabled(settings, each.controller)))
    probes.set(controller, await readDriverProbe(table, driverProbeKey(cluster.cluster, controller, name)));
  return { name, leadership, controllers, probes };
}

/** Reads what the sweep and the commands both need. One part that fails costs none of the others. */
async function observe(
  table: Table,
  name: string,
  settings: ClusterSettings,
  readDriver: (name: string) => Promise<ObservedDriver | undefined>,
): Promise<Pick<Observations, 'previous' | 'answers' | 'drivers' | 'errors'>> {
  const errors: Observations['errors'] = [];
  const noting = (what: string) => (error: unknown) => void errors.push({ what, error });
  const [previous, answers, ...drivers] = await Promise.all([
    readReport(table, name).catch(noting('The health report')),
    readAnswers(table, name).catch(noting('The answers to the probes')),
    ...[...settings.drivers.keys()].map((driver) => readDriver(driver).catch(noting(`The driver ${driver}`))),
  ]);
  return { previous, answers, drivers: drivers.filter((driver) => driver !== undefined), errors };
}

/**
 * For the commands: the last sweep's report, with the probes' answers and the drivers as they are now. Its `at` is zero
 * if no sweep has left one.
 */
export async function readHealth(cluster: Cluster & { controllers: readonly Replacer[] }): Promise<FullReport> {
  const { table, settings, clock } = cluster;
  const observed = await observe(table, cluster.cluster, settings, async (name) => {
    const [driver, provision, modify] = await Promise.all([
      observeDriver(cluster, cluster.controllers, name),
      readBreaker(cluster, name, 'provision'),
      readBreaker(cluster, name, 'modify'),
    ]);
    const openBreaker = [provision.state, modify.state].find((state) => openSince(state, clock.now()) !== undefined);
    return { ...driver, outage: standingOutage(provision.state, driver.leadership), openBreaker };
  });
  const { at = 0, swept = false } = observed.previous ?? {};
  const { consumers = [], work } = (isRecent({ at }, clock.now()) && observed.previous) || {};
  const controllers = consumers.map(({ controller }) => controller).filter((each) => isEnabled(settings, each));
  return buildReport({ ...observed, at, swept, controllers, work });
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

/** For the sweep: makes the report, stores it, publishes its metrics, and sends the next probes. Returns its errors. */
export async function surveyHealth(runtime: Runtime, survey: Survey): Promise<unknown[]> {
  const { table, clock, queues } = runtime;
  const { name, settings, cluster } = survey;
  const errors: unknown[] = [];
  const noteError = (error: unknown): undefined => void errors.push(error);
  const [observed, work] = await Promise.all([
    observe(table, name, settings, async (driver) => cluster && observeDriver(cluster, survey.controllers, driver)),
    observeWork(runtime, survey).catch(noteError),
  ]);
  errors.push(...observed.errors.map(({ error }) => error));
  const at = clock.now();
  const controllers = survey.controllers.map((each) => each.name).filter((each) => isEnabled(settings, each));
  const report = buildReport({ ...observed, at, swept: survey.swept && errors.length === 0, controllers, work });
  publish(runtime, name, report);
  const probe = { type: 'probe', cluster: name, sentAt: at } as const;
  const sends = controllers.map((controller) => queues.send(controller, [probe]).catch(noteError));
  await Promise.all([writeReport(table, name, report).catch(noteError), ...sends]);
  return errors;
}
