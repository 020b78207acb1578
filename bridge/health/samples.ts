import { SECOND } from '../../lib/clock.ts';
import { CHECKS } from '../../lib/health/probe.ts';
import {
  type ControllerHealth,
  type HealthReport,
  hasAnswered,
  isRecent,
  silenceSeconds,
  type WorkSummary,
} from '../../lib/health/report.ts';
import type { QueueDepth } from '../../lib/hosts/ports.ts';

/** The gauges about the whole of a cluster's Stowage. Every replica serves the same figures. */
export const GAUGES = {
  source_up: 'Whether the last read of the ledger, or of a queue, succeeded',
  sweep_last_run_timestamp_seconds: 'When the sweep last reported on this cluster, or 0 if it never has',
  sweep_succeeded: 'Whether that sweep did all of its work',
  unfinished_work: 'Ledger entries',
  unfinished_work_oldest_age_seconds: "The age of a controller's oldest ledger entry at the last sweep",
  stuck_entries: 'Ledger entries that only an operator can end, and volumes whose PV has vanished',
  unreadable_entries: 'Ledger entries that cannot be read',
  queue_lag_seconds: "How long the sweep's last probe waited in the queue, or has been waiting",
  consumer_silence_seconds: 'How long a controller has answered no probe',
  probe_failed: "Whether a check failed in a controller's last probe",
  driver_served_by: 'Always 1. Its labels say who serves a driver',
  driver_failed_back: 'Whether Stowage has stopped serving a driver without being asked to',
  queue_messages: "Messages in a controller's queues, of all the deployment's clusters",
} as const;

export type Sample = [name: keyof typeof GAUGES, value: number, labels?: Record<string, string>];

function workSamples({ groups, stuck, unreadable }: WorkSummary, { at, consumers }: HealthReport): Sample[] {
  const concerns = new Set([...consumers, ...groups].map(({ controller }) => controller));
  const ofConcern = (concern: string): Sample[] => {
    const own = groups.filter(({ controller }) => controller === concern);
    const counts = new Map([['retrying', 0], ...own.map(({ state, count }) => [state, count] as const)]);
    const oldestAt = Math.min(at, ...own.map((group) => group.oldestAt));
    return [
      ...[...counts].map(([state, count]): Sample => ['unfinished_work', count, { concern, state }]),
      ['unfinished_work_oldest_age_seconds', (at - oldestAt) / SECOND, { concern }],
    ];
  };
  return [...[...concerns].flatMap(ofConcern), ['stuck_entries', stuck], ['unreadable_entries', unreadable]];
}

function controllerSamples(health: ControllerHealth, report: HealthReport): Sample[] {
  const { controller: concern, lagMs, problems } = health;
  const silence: Sample = ['consumer_silence_seconds', silenceSeconds(health, report), { concern }];
  if (lagMs === undefined) return [silence];
  const checks = hasAnswered(health, report) ? CHECKS : [];
  const failed = (check: string): number => Number(problems.some((problem) => problem.check === check));
  return [
    silence,
    ['queue_lag_seconds', lagMs / SECOND, { concern }],
    ...checks.map((check): Sample => ['probe_failed', failed(check), { concern, check }]),
  ];
}

/** What is not known has no sample, so that it cannot be taken for zero. */
export function reportSamples(report: HealthReport | undefined, now: number): Sample[] {
  const lastRun: Sample = ['sweep_last_run_timestamp_seconds', (report?.at ?? 0) / SECOND];
  if (!report || !isRecent(report, now)) return [lastRun];
  return [
    lastRun,
    ['sweep_succeeded', Number(report.swept)],
    ...(report.work ? workSamples(report.work, report) : []),
    ...report.consumers.flatMap((health) => controllerSamples(health, report)),
    ...report.drivers.flatMap(({ name: driver, servedBy: by, tenure, lost }): Sample[] => [
      ['driver_served_by', 1, { driver, by, tenure }],
      ['driver_failed_back', Number(lost), { driver }],
    ]),
  ];
}

export const queueSamples = (concern: string, { waiting, inFlight, delayed, deadLetters }: QueueDepth): Sample[] =>
  Object.entries({ waiting, in_flight: inFlight, delayed, dead: deadLetters }).map(([state, count]) => [
    'queue_messages',
    count,
    { concern, state },
  ]);
