import { CONTROLLERS } from '../../functions/index.ts';
import type { LeadershipState, Party } from '../../lib/adoption/leadership.ts';
import { partyOf, reportLeadership, whoServes } from '../../lib/adoption/leadership.ts';
import { span, table } from '../../lib/commands/format.ts';
import type { CommandScope } from '../../lib/commands/hooks.ts';
import { readBreaker } from '../../lib/runtime/breaker/breaker.ts';
import { standingOutage } from '../../lib/runtime/breaker/outage.ts';
import { openSince } from '../../lib/runtime/breaker/state.ts';

/** A driver, as the commands show it. */
export interface DriverStatus {
  driver: string;
  servedBy: Party;
  tenure: LeadershipState;
  /** The sidecars may lead, but nobody renews one of their Leases. */
  unattended?: boolean;
  /** `servedBy` is about csi-provisioner's work alone, since the driver had no csi-resizer to replace. */
  provisionerOnly?: boolean;
  /** Those of pv-save and modify that the settings turn off. */
  switchedOff?: string[];
  /** When the present holder of its Leases took them. A driver without `sidecars` has none. */
  since?: string;
  breaker: 'open' | 'closed';
  /** When the breaker opened, and the timeout that opened it. */
  openSince?: string;
  lastError?: string;
  /** Every create fails, or did until the driver failed back. */
  outage?: { since: string; cause: string; error: string };
}

const isoTime = (time: number | undefined): string | undefined =>
  time === undefined ? undefined : new Date(time).toISOString();
const ageOf = (time: string): string => span(Date.now() - Date.parse(time));

export async function readDriverStatus(scope: CommandScope, driver: string): Promise<DriverStatus> {
  const [provision, modify, leadership] = await Promise.all([
    readBreaker(scope, driver, 'provision'),
    readBreaker(scope, driver, 'modify'),
    reportLeadership(scope, CONTROLLERS, driver),
  ]);
  const found = standingOutage(provision.state, leadership);
  const outage = found && { ...found, since: new Date(found.since).toISOString() };
  const { state, unattended, provisionerOnly, switchedOff, since } = leadership;
  const status = {
    driver,
    servedBy: partyOf(leadership),
    tenure: state,
    unattended,
    provisionerOnly,
    switchedOff,
    since: isoTime(since),
    outage,
  };
  const open = [provision.state, modify.state].find((each) => openSince(each, scope.clock.now()) !== undefined);
  if (!open) return { ...status, breaker: 'closed' };
  return { ...status, breaker: 'open', openSince: isoTime(open.openedAt), lastError: open.lastError };
}

/** A driver that cannot be read is noted for the report, and left out. */
export async function readDriverStatuses(scope: CommandScope): Promise<DriverStatus[]> {
  const statuses = [...scope.settings.drivers.keys()].map((driver) =>
    scope.skipped.or(undefined, `The driver ${driver}`, () => readDriverStatus(scope, driver)),
  );
  return (await Promise.all(statuses)).filter((status) => status !== undefined);
}

export const describeBreaker = ({ breaker, openSince: since }: DriverStatus): string =>
  since ? `open for ${ageOf(since)}` : breaker;

export const describeOutage = ({ since, cause, error }: NonNullable<DriverStatus['outage']>): string =>
  `Every create began to fail ${ageOf(since)} ago: ${cause}. The last error: ${error}`;

export function driverTable(drivers: DriverStatus[]): string[] {
  const rows = drivers.map((each) => [
    each.driver,
    whoServes({ ...each, state: each.tenure }),
    each.since && `${ageOf(each.since)} ago`,
    describeBreaker(each),
    each.lastError?.slice(0, 120),
  ]);
  if (rows.length === 0) return [];
  return [
    ...table(['DRIVER', 'SERVED BY', 'SINCE', 'CIRCUIT BREAKER', 'LAST ERROR'], rows),
    ...drivers.flatMap(({ driver, outage }) => (outage ? [`${driver}: ${describeOutage(outage)}`] : [])),
  ];
}
