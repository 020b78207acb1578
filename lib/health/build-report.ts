import { isLeader, isLost, type ReportedLeadership, servedByOf, willLead } from '../adoption/leadership.ts';
import type { BreakerState, Outage } from '../runtime/breaker/state.ts';
import type { DriverProbe, ProbeAnswer, Problem } from './probe.ts';
import { type ControllerHealth, type HealthReport, hasAnswered, type WorkSummary } from './report.ts';

export interface ObservedDriver {
  name: string;
  leadership: ReportedLeadership;
  /** Those that do its work when Stowage leads. */
  controllers: string[];
  /** By controller. Undefined for a driver without `sidecars`, which the controllers' own probes try. */
  probes?: Map<string, DriverProbe | undefined>;
  /** Only the commands read these two, from the driver's circuit breakers. */
  outage?: Outage;
  openBreaker?: BreakerState;
}

/** All that the report is made from. */
export interface Observations {
  /** The time of the sweep that the report is for. A command gives that of `previous`, and so brings it up to date. */
  at: number;
  swept: boolean;
  previous: HealthReport | undefined;
  /** The controllers that are on. */
  controllers: string[];
  /** Each controller's last answer to a probe. Undefined if nothing is known of the controllers. */
  answers: Map<string, ProbeAnswer> | undefined;
  work: WorkSummary | undefined;
  drivers: ObservedDriver[];
  /** What could not be read, and so is missing above. */
  errors: { what: string; error: unknown }[];
}

export type DriverHealth = HealthReport['drivers'][number] & ObservedDriver;

/** The report, with the details that only its maker has, since they are not stored. */
export interface FullReport extends HealthReport, Pick<Observations, 'errors'> {
  drivers: DriverHealth[];
}

/** While the sidecars serve a driver, no work waits for the functions to reach it. */
export const dependsOnStowage = ({ leadership }: ObservedDriver): boolean =>
  isLeader(leadership) || willLead(leadership);

function driverProblems(driver: ObservedDriver, controller: string): Problem[] {
  const problem = driver.probes?.get(controller)?.problem;
  const matters = dependsOnStowage(driver) && driver.controllers.includes(controller);
  return problem && matters ? [{ check: 'driver', reason: `${driver.name}: ${problem}` }] : [];
}

/**
 * Any new answer ends a silence, however old its probe: a controller that is behind has not stopped. An answer counts
 * until the next sweep, so the problems of a silent controller are unknown.
 */
function judgeController(controller: string, { at, previous, answers }: Observations): ControllerHealth {
  const before = previous?.consumers.find((each) => each.controller === controller);
  const answer = answers?.get(controller);
  const common = { controller, answeredAt: answer?.answeredAt };
  if (!before) return { ...common, askedAt: at, problems: [] };
  if (answer && (answer.answeredAt !== before.answeredAt || hasAnswered(before, { at }))) {
    const lagMs = Math.max(0, answer.answeredAt - answer.sentAt);
    return { ...common, askedAt: at, lagMs, problems: answer.problems };
  }
  const lagMs = at > before.askedAt ? at - before.askedAt : undefined;
  return { ...common, askedAt: before.askedAt, lagMs, problems: [] };
}

/** Makes the one report that the alarms, the metrics, `doctor`, `status` and `adopt` all go by. */
export function buildReport(observed: Observations): FullReport {
  const { at, swept, controllers, answers, work, errors } = observed;
  const drivers = observed.drivers.map((driver) => {
    const { leadership } = driver;
    return { ...driver, tenure: leadership.state, servedBy: servedByOf(leadership), lost: isLost(leadership) };
  });
  const consumers = (answers ? controllers : []).map((controller) => {
    const health = judgeController(controller, observed);
    const ofDrivers = drivers.flatMap((driver) => driverProblems(driver, controller));
    return { ...health, problems: [...health.problems, ...ofDrivers] };
  });
  return { at, swept, consumers, work, drivers, errors };
}
