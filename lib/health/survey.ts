import { withControllers } from '../adoption/election.ts';
import { isLeader, isLost, partyOf, reportLeadership, willLead } from '../adoption/leadership.ts';
import { readReadiness } from '../adoption/readiness.ts';
import { SECOND } from '../clock.ts';
import { type ClusterSettings, isEnabled } from '../config/schema.ts';
import { Entries } from '../ledger/entries.ts';
import { listNames } from '../list-names.ts';
import type { Controller } from '../runtime/controller.ts';
import type { Cluster, Runtime } from '../runtime/ports.ts';
import { describeKey } from '../runtime/request.ts';
import { groupWork, judgeConsumer, stuckEntries } from './judge.ts';
import { type Problem, readAnswers } from './probe.ts';
import { type DriverHealth, type HealthReport, readReport, type WorkSummary, writeReport } from './report.ts';

export interface Survey {
  name: string;
  settings: ClusterSettings;
  controllers: readonly Controller[];
  /** Undefined if the sweep could not reach it. The ledger and the queues are surveyed all the same. */
  cluster: Cluster | undefined;
  swept: boolean;
}

interface DriverFindings {
  health: DriverHealth;
  problems: (Problem & { controller: string })[];
}

async function surveyWork({ table, clock, log, newId }: Runtime, { name, controllers }: Survey): Promise<WorkSummary> {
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

/** While the sidecars serve a driver, nothing waits for the functions to reach it. */
async function surveyDriver(
  cluster: Cluster,
  { controllers }: Survey,
  name: string,
  hasSidecars: boolean,
): Promise<DriverFindings> {
  const leadership = await reportLeadership(cluster, controllers, name);
  const needed = hasSidecars && (isLeader(leadership) || willLead(leadership));
  const problems = (needed ? withControllers(controllers) : []).map(async ({ controller }) => {
    const { problem } = (await readReadiness(cluster, controller, name)) ?? {};
    return problem ? [{ controller, check: 'driver' as const, reason: `${name}: ${problem}` }] : [];
  });
  return {
    health: { name, tenure: leadership.state, servedBy: partyOf(leadership), lost: isLost(leadership) },
    problems: (await Promise.all(problems)).flat(),
  };
}

function publish({ metrics, log }: Runtime, cluster: string, { at, consumers, work }: HealthReport): void {
  for (const { controller: concern, askedAt, problems } of consumers) {
    if (askedAt < at) log.warn({ cluster, concern, seconds: Math.round((at - askedAt) / SECOND) }, 'probe unanswered');
    for (const problem of problems) log.error({ cluster, concern, ...problem }, 'probe failed');
  }
  metrics({
    ConsumerSilenceSeconds: Math.max(0, ...consumers.map(({ askedAt }) => (at - askedAt) / SECOND)),
    FailedProbes: consumers.filter(({ problems }) => problems.length > 0).length,
    ...(work && { StuckEntries: work.stuck }),
  });
}

/**
 * Judges the answers to the last probes, leaves a report for the cluster's bridge and figures for the alarms, and sends
 * the next probes. A part that cannot be read is left out. Returns the errors that it met.
 */
export async function surveyHealth(runtime: Runtime, survey: Survey): Promise<unknown[]> {
  const { table, clock, queues } = runtime;
  const { name, settings, cluster, swept } = survey;
  const errors: unknown[] = [];
  const noteError = (error: unknown): undefined => void errors.push(error);
  const drivers = [...settings.drivers].map(
    ([driver, { sidecars }]) => cluster && surveyDriver(cluster, survey, driver, Boolean(sidecars)).catch(noteError),
  );
  const [previous, answers, work, ...found] = await Promise.all([
    readReport(table, name).catch(noteError),
    readAnswers(table, name).catch(noteError),
    surveyWork(runtime, survey).catch(noteError),
    ...drivers,
  ]);
  const findings = found.filter((each) => each !== undefined);
  const at = clock.now();
  const enabled = survey.controllers.map((each) => each.name).filter((each) => isEnabled(settings, each));
  const consumers = (answers ? enabled : []).map((controller) => {
    const before = previous?.consumers.find((each) => each.controller === controller);
    const consumer = judgeConsumer(controller, before, answers?.get(controller), at);
    const ofDrivers = findings.flatMap(({ problems }) => problems).filter((each) => each.controller === controller);
    return {
      ...consumer,
      problems: [...consumer.problems, ...ofDrivers.map(({ check, reason }) => ({ check, reason }))],
    };
  });
  const report = { at, swept: swept && errors.length === 0, consumers, work, drivers: findings.map((f) => f.health) };
  publish(runtime, name, report);
  await Promise.all([
    writeReport(table, name, report).catch(noteError),
    ...enabled.map((controller) =>
      queues.send(controller, [{ type: 'probe', cluster: name, sentAt: at }]).catch(noteError),
    ),
  ]);
  return errors;
}
