import { CONTROLLER_NAMES, enabledControllers } from '../../functions/index.ts';
import { whoServes } from '../../lib/adoption/leadership.ts';
import { type CommonOptions, type Report, section, span, table } from '../../lib/commands/format.ts';
import type { StatusPart } from '../../lib/commands/hooks.ts';
import { errorMessage } from '../../lib/errors.ts';
import type { DriverHealth } from '../../lib/health/build-report.ts';
import { isFault } from '../../lib/health/check.ts';
import { diagnose } from '../../lib/health/diagnose.ts';
import { readHealth } from '../../lib/health/survey.ts';
import type { QueueDepth } from '../../lib/hosts/ports.ts';
import { loadCommandHooks } from '../target/hooks.ts';
import { readableEntries, type Work, workOf, workTable } from '../target/ledger.ts';
import { requireNamespace } from '../target/namespace.ts';
import { haltReason, openTarget, readBinding, type Target } from '../target/target.ts';

const isoTime = (time: number | undefined): string | undefined =>
  time === undefined ? undefined : new Date(time).toISOString();

/** One of `drivers` in the JSON output. */
export function driverStatus(driver: DriverHealth): Record<string, unknown> {
  const { name, servedBy, tenure, leadership, outage, openBreaker } = driver;
  const { unattended, provisionerOnly, switchedOff, since } = leadership;
  return {
    driver: name,
    servedBy,
    tenure,
    unattended,
    provisionerOnly,
    switchedOff,
    since: isoTime(since),
    outage: outage && { ...outage, since: isoTime(outage.since) },
    breaker: openBreaker ? 'open' : 'closed',
    openSince: isoTime(openBreaker?.openedAt),
    lastError: openBreaker?.lastError,
  };
}

function driverTable(drivers: DriverHealth[], now: number): string[] {
  const rows = drivers.map(({ name, leadership, openBreaker }) => [
    name,
    whoServes(leadership),
    leadership.since && `${span(now - leadership.since)} ago`,
    openBreaker?.openedAt === undefined ? 'closed' : `open for ${span(now - openBreaker.openedAt)}`,
    openBreaker?.lastError.slice(0, 120),
  ]);
  return table(['DRIVER', 'SERVED BY', 'SINCE', 'CIRCUIT BREAKER', 'LAST ERROR'], rows);
}

async function readQueues(target: Target): Promise<(QueueDepth & { concern: string })[]> {
  const depths = CONTROLLER_NAMES.map((name) =>
    target.skipped.or(undefined, `Queue ${name}`, async () => ({
      concern: name,
      ...(await target.queues.depth(name)),
    })),
  );
  return (await Promise.all(depths)).filter((depth) => depth !== undefined);
}

/** Gives each controller its own entries, and returns what it adds to the report. */
async function controllerParts(target: Target, work: Work[], namespace: string | undefined): Promise<StatusPart[]> {
  const parts = [...(await loadCommandHooks())].map(([name, hooks]) => {
    const own = work.filter(({ concern }) => concern === name);
    return hooks.status?.(target, own, namespace);
  });
  return (await Promise.all(parts)).filter((part) => part !== undefined);
}

export async function status(options: CommonOptions): Promise<Report> {
  const target = await openTarget(options);
  const { cluster, settings, skipped } = target;
  const binding = await readBinding(target);
  await requireNamespace(target, options.namespace);
  const [all, queues, health] = await Promise.all([readableEntries(target), readQueues(target), readHealth(target)]);
  for (const { what, error } of health.errors) skipped.add(what, errorMessage(error));
  const now = target.clock.now();
  const checks = diagnose(health, now);
  const entries = all
    .filter(({ object }) => !options.namespace || object.namespace === options.namespace)
    .sort((a, b) => a.createdAt - b.createdAt)
    .map((entry) => workOf(entry));
  const parts = await controllerParts(target, entries, options.namespace);
  const deadLetters = queues.reduce((sum, queue) => sum + queue.deadLetters, 0);
  const totals = [
    ...parts.flatMap((part) => part.totals),
    { key: 'deadLetters', label: 'Dead letters', count: deadLetters },
  ];
  const halted = haltReason(target, binding);
  const enabled = enabledControllers(settings).map(({ name }) => name);
  const faults = checks.filter(isFault).map(({ name, detail }) => `${name}: ${detail}`);
  const depths = queues.map((each) => [each.concern, each.waiting, each.inFlight, each.delayed, each.deadLetters]);

  return {
    data: {
      cluster,
      halted: Boolean(halted),
      binding,
      builtins: settings.builtins,
      concerns: enabled,
      totals: Object.fromEntries(totals.map(({ key, count }) => [key, count])),
      checks,
      drivers: health.drivers.map(driverStatus),
      entries,
      ...Object.assign({}, ...parts.map(({ data }) => data)),
      queues,
      skipped: skipped.notes,
    },
    lines: [
      halted ?? `Cluster "${cluster}": builtins ${settings.builtins ? 'on' : 'off'}, serving ${enabled.join(', ')}`,
      totals.map(({ label, count }) => `${label}: ${count}.`).join(' '),
      ...section('Faults', faults),
      ...section('Drivers', driverTable(health.drivers, now)),
      ...section('Unsettled work', workTable(entries)),
      ...parts.flatMap(({ lines = [] }) => lines),
      ...section('Queues, shared by all clusters', table(['QUEUE', 'WAITING', 'IN FLIGHT', 'DELAYED', 'DEAD'], depths)),
      ...skipped.lines,
    ],
    failed: queues.length < CONTROLLER_NAMES.length,
  };
}
