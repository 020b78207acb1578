import type { Replacer } from '../adoption/election.ts';
import { whoServes } from '../adoption/leadership.ts';
import { SECOND } from '../clock.ts';
import { count, span } from '../commands/format.ts';
import { isEnabled } from '../config/schema.ts';
import { readBreaker } from '../runtime/breaker/breaker.ts';
import { openSince } from '../runtime/breaker/state.ts';
import type { Cluster } from '../runtime/ports.ts';
import {
  buildReport,
  type DriverHealth,
  dependsOnStowage,
  type FullReport,
  type ObservedDriver,
} from './build-report.ts';
import { type Check, type CheckResult, fault, isFault, ok, unknown, warning } from './check.ts';
import { standingOutage } from './outage.ts';
import { type Problem, readAnswers } from './probe.ts';
import {
  type ControllerHealth,
  hasAnswered,
  isRecent,
  MAX_SILENCE_SECONDS,
  readReport,
  silenceSeconds,
} from './report.ts';
import { observeDriver } from './survey.ts';

type Scope = Cluster & { controllers: readonly Replacer[] };

async function observeWithBreakers(cluster: Scope, name: string): Promise<ObservedDriver> {
  const [driver, provision, modify] = await Promise.all([
    observeDriver(cluster, cluster.controllers, name),
    readBreaker(cluster, name, 'provision'),
    readBreaker(cluster, name, 'modify'),
  ]);
  return {
    ...driver,
    outage: standingOutage(provision.state, driver.leadership),
    openBreaker: [provision.state, modify.state].find((state) => openSince(state, cluster.clock.now()) !== undefined),
  };
}

/**
 * The commands' part: the last sweep's report, with the answers and the Leases as they are now. Its `at` is zero if no
 * sweep has left one. What cannot be read is left out, and passed to `onError`, with its driver if it has one.
 */
export async function readHealth(
  cluster: Scope,
  onError: (error: unknown, driver?: string) => undefined,
): Promise<FullReport> {
  const { table, settings, clock } = cluster;
  const [previous, answers, ...drivers] = await Promise.all([
    readReport(table, cluster.cluster).catch(onError),
    readAnswers(table, cluster.cluster).catch(onError),
    ...[...settings.drivers.keys()].map((name) =>
      observeWithBreakers(cluster, name).catch((error: unknown) => onError(error, name)),
    ),
  ]);
  const recent = previous && isRecent(previous, clock.now()) ? previous : undefined;
  return buildReport({
    at: previous?.at ?? 0,
    swept: previous?.swept ?? false,
    previous,
    controllers:
      recent?.consumers.map(({ controller }) => controller).filter((each) => isEnabled(settings, each)) ?? [],
    answers,
    work: recent?.work,
    drivers: drivers.filter((driver) => driver !== undefined),
  });
}

function diagnoseSweep(report: FullReport, now: number): CheckResult {
  if (!report.at) return unknown('No sweep has left a report');
  const detail = `It ran ${span(now - report.at)} ago`;
  if (!isRecent(report, now)) return fault(detail, 'See "silent-sweep" in the runbook.');
  return report.swept
    ? ok(detail)
    : warning(`${detail}, and did not do all of its work`, "Read the sweep function's log.");
}

const diagnoseStuck = (stuck: number): CheckResult =>
  stuck === 0
    ? ok('None')
    : fault(
        `The last sweep found ${count(stuck, 'entry', 'entries')} that only an operator can end`,
        'See "stuck-entry" in the runbook.',
      );

/** The report names the driver at the start of a problem's reason. */
const isAbout = ({ check, reason }: Problem, { name }: DriverHealth): boolean =>
  check === 'driver' && reason.startsWith(`${name}: `);

/** A problem with a driver is left to that driver's own check. */
export function diagnoseController(health: ControllerHealth, report: FullReport): CheckResult {
  const silence = silenceSeconds(health, report);
  if (silence > MAX_SILENCE_SECONDS)
    return fault(`It has answered no probe for ${span(silence * SECOND)}`, 'See "stopped-consumer" in the runbook.');
  if (!hasAnswered(health, report)) return unknown('It has not answered the last probe yet');
  const own = health.problems.filter((problem) => !report.drivers.some((driver) => isAbout(problem, driver)));
  if (own.length === 0) return ok('It reaches the cluster and the ledger, and has its rights');
  const detail = own.map(({ check, reason }) => `${check}: ${reason}`).join('; ');
  return fault(detail, 'See "failed-probe" in the runbook. The next probe comes within a minute.');
}

const cannotServe = (problem: string): CheckResult =>
  fault(
    `The functions cannot serve ${problem}`,
    "Check the driver's settings, the functions' roles and network, and the chart's version.",
  );

function reachedBy(controllers: string[]): CheckResult {
  if (controllers.length === 0) return unknown('No function has probed it lately');
  return ok(`${controllers.join(' and ')} ${controllers.length > 1 ? 'both reach' : 'reaches'} it`);
}

const firstProblem = ({ probes }: DriverHealth, controllers: string[]): string | undefined =>
  controllers.map((controller) => probes?.get(controller)?.problem).find(Boolean);

/** Whether `controllers` could serve a driver that has sidecars, whoever serves it now. */
export function diagnoseProbes(driver: DriverHealth, controllers: string[], now: number): CheckResult {
  const problem = firstProblem(driver, controllers);
  if (problem) return cannotServe(`${driver.name}: ${problem}`);
  return reachedBy(controllers.filter((controller) => isRecent(driver.probes?.get(controller) ?? { at: 0 }, now)));
}

function diagnoseDriver(driver: DriverHealth, report: FullReport, now: number): CheckResult {
  const { outage, openBreaker, controllers } = driver;
  if (outage) {
    return fault(
      `Every create began to fail ${span(now - outage.since)} ago: ${outage.cause}. The last error: ${outage.error}`,
      "Check the provisioning function's role and the KMS keys, or the driver's credentials. Then run stowage resync.",
    );
  }
  if (openBreaker?.openedAt !== undefined) {
    return fault(
      `Its circuit breaker is open for ${span(now - openBreaker.openedAt)}: ${openBreaker.lastError}`,
      "Read the driver's log. The breaker closes by itself once a call is answered.",
    );
  }
  const problem = report.consumers.flatMap(({ problems }) => problems).find((each) => isAbout(each, driver));
  if (problem) return cannotServe(problem.reason);
  if (driver.probes) {
    const probed = diagnoseProbes(driver, controllers, now);
    return isFault(probed) && !dependsOnStowage(driver) ? { ...probed, result: 'warning' } : probed;
  }
  // A probe that cannot open the cluster tries no driver.
  const tried = report.consumers.filter(
    (each) => hasAnswered(each, report) && !each.problems.some(({ check }) => check === 'cluster'),
  );
  return reachedBy(controllers.filter((name) => tried.some(({ controller }) => controller === name)));
}

/** Who holds the Leases of a driver that has sidecars, and whether that is as the operator left it. */
function diagnoseAdoption(driver: DriverHealth): CheckResult {
  const { name, leadership, lost } = driver;
  const since = leadership.since ? `, since ${new Date(leadership.since).toISOString()}` : '';
  const detail = `${name} is served by ${whoServes(leadership)}${since}`;
  const problem = firstProblem(driver, driver.controllers);
  const [adopt, release] = [`stowage adopt ${name} --yes`, `stowage release ${name} --yes`];
  if (leadership.state === 'unmarked' || leadership.state === 'letting-go')
    return (lost ? fault : warning)(detail, `Run ${adopt}, or ${release}.`);
  if (lost) {
    const fix = `Mend what stopped the functions, and run ${adopt}. To leave it to the sidecars, run ${release}.`;
    return fault(problem ? `${detail}: ${problem}` : detail, fix);
  }
  if (leadership.state === 'no-lease')
    return warning(detail, `Run stowage adopt ${name} to see which Lease is missing.`);
  if (leadership.unattended) return warning(detail, "Check that the driver's csi-provisioner and csi-resizer run.");
  if (!problem) return ok(detail);
  return (dependsOnStowage(driver) ? fault : warning)(
    `${detail}. The functions cannot serve it: ${problem}`,
    'Its Leases are not renewed while this lasts.',
  );
}

/** The report as checks, which `doctor` and `status` both show. Each alarm on the sweep's metrics is a fault here. */
export function diagnose(report: FullReport, now: number): Check[] {
  const { consumers, work, drivers } = report;
  return [
    { name: 'last sweep', ...diagnoseSweep(report, now) },
    ...(work ? [{ name: 'stuck entries', ...diagnoseStuck(work.stuck) }] : []),
    ...consumers.map((health) => ({ name: `probe ${health.controller}`, ...diagnoseController(health, report) })),
    ...drivers.flatMap((driver) =>
      driver.probes ? { name: `adoption ${driver.name}`, ...diagnoseAdoption(driver) } : [],
    ),
    ...drivers.map((driver) => ({ name: `driver ${driver.name}`, ...diagnoseDriver(driver, report, now) })),
  ];
}
