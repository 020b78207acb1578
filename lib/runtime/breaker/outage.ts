import type { DriverLeadership } from '../../adoption/leadership.ts';
import type { BreakerState, Outage } from './state.ts';

export const hasFailedBack = ({ state }: DriverLeadership): boolean =>
  state === 'failing-back' || state === 'failed-back';

/** Whether Stowage has had the driver without a break since `time`. */
export const servedSince = ({ state, since = 0 }: DriverLeadership, time: number): boolean =>
  (state === 'serving' || state === 'lapsed') && time >= since;

/** Returns the outage that Stowage has, or that made it fail back. A release or a new adoption ends it. */
export function standingOutage(state: BreakerState | undefined, leadership: DriverLeadership): Outage | undefined {
  const outage = state?.outage;
  return outage && (hasFailedBack(leadership) || servedSince(leadership, outage.since)) ? outage : undefined;
}
