import { whoServes } from '../adoption/leadership.ts';
import { SECOND } from '../clock.ts';
import { count, span } from '../commands/format.ts';
import { errorMessage } from '../errors.ts';
import { type DriverHealth, dependsOnStowage, type FullReport } from './build-report.ts';
import { type Check, type CheckResult, fault, isFault, ok, unknown, warning } from './check.ts';
import type { Problem } from './probe.ts';
import { type ControllerHealth, hasAnswered, isRecent, MAX_SILENCE_SECONDS, silenceSeconds } from './report.ts';

const runbook = (heading: string): string => `See "${heading}" in the runbook.`;

function diagnoseReport(report: FullReport, now: number): CheckResult {
  const errors = report.errors.map(({ what, error }) => `${what} cannot be read: ${errorMessage(error)}`);
  if (errors.length > 0) return fault(errors.join('; '), 'Run it as a cluster administrator who may read the ledger.');
  if (!report.at) return unknown('No sweep has left one');
  const detail = `The last sweep ran ${span(now - report.at)} ago`;
  if (!isRecent(report, now)) return fault(detail, runbook('silent-sweep'));
  return report.swept ? ok(detail) : warning(`${detail}, and met an error`, "Read the sweep function's log.");
}

const diagnoseStuck = (stuck: number): CheckResult =>
  stuck > 0
    ? fault(
        `Only an operator can end ${count(stuck, 'entry', 'entries')}`,
        `Run stowage status, which lists them. ${runbook('stuck-entry')}`,
      )
    : ok('None');

/** The report names the driver at the start of a problem's reason. */
const isAbout = ({ check, reason }: Problem, { name }: DriverHealth): boolean =>
  check === 'driver' && reason.startsWith(`${name}: `);

/** A problem with a driver is left to that driver's own check. */
export function diagnoseController(health: ControllerHealth, report: FullReport): CheckResult {
  const silence = silenceSeconds(health, report);
  if (silence > MAX_SILENCE_SECONDS)
    return fault(`It has answered no probe for ${span(silence * SECOND)}`, runbook('stopped-consumer'));
  if (!hasAnswered(health, report)) return unknown('It has not answered the last probe yet');
  const own = health.problems.filter((problem) => !report.drivers.some((driver) => isAbout(problem, driver)));
  if (own.length === 0) return ok('It reaches the cluster and the ledger, and has its rights');
  const detail = own.map(({ check, reason }) => `${check}: ${reason}`).join('; ');
  return fault(detail, `${runbook('failed-probe')} The next probe comes within a minute.`);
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
    { name: 'health report', ...diagnoseReport(report, now) },
    ...(work ? [{ name: 'stuck entries', ...diagnoseStuck(work.stuck) }] : []),
    ...consumers.map((health) => ({ name: `probe ${health.controller}`, ...diagnoseController(health, report) })),
    ...drivers.flatMap((driver) =>
      driver.probes ? { name: `adoption ${driver.name}`, ...diagnoseAdoption(driver) } : [],
    ),
    ...drivers.map((driver) => ({ name: `driver ${driver.name}`, ...diagnoseDriver(driver, report, now) })),
  ];
}
