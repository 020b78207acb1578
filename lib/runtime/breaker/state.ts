import * as z from 'zod';
import { MINUTE, SECOND } from '../../clock.ts';

/** The breaker opens when calls for this many objects time out. One object's hanging calls say little of a driver. */
export const OBJECTS_TO_OPEN = 5;
const COUNTED_FOR = MINUTE;
/** The most trial calls at a time, and so the most workers that a hanging driver can tie up. */
const MAX_TRIALS = 10;
/** A lower limit for lanes that have had a trial, which leaves room for a lane that has not. */
const MAX_REPEATED_TRIALS = 5;
const MAX_LANES_KEPT = 500;

const MAX_DENIALS = 20;
/** The same denial is rewritten at most this often, so that a flood of denied claims costs few writes. */
const DENIAL_RENEWED_AFTER = 10 * SECOND;

const denialSchema = z.object({
  at: z.number(),
  claim: z.object({ namespace: z.string(), name: z.string(), uid: z.string() }),
  /** Zero if the size cannot be the cause. */
  bytes: z.number(),
  /** See `BackendError.denial`. */
  cause: z.string(),
  error: z.string(),
});

/** A create that failed, perhaps because Stowage lacks a permission. */
export type Denial = z.infer<typeof denialSchema>;

/** A driver's circuit breaker. No item is stored while the driver answers and creates volumes. */
export const breakerState = z.object({
  /** When calls timed out since the last answer, by the UID of their object. */
  timeouts: z.record(z.string(), z.number()),
  lastError: z.string(),
  openedAt: z.number().optional(),
  /** By lane, the deadline of the last call that was let through while it is open. */
  trials: z.record(z.string(), z.number()),
  /** Since the last create that succeeded: the smallest that was denied, for each namespace and class. */
  denials: z.record(z.string(), denialSchema).optional(),
  /** Set once a probe has concluded that the denials affect all tenants. */
  outage: z.object({ since: z.number(), cause: z.string(), error: z.string() }).optional(),
  /** A digest of the denials that the last probe judged. */
  judged: z.string().optional(),
});

export type BreakerState = z.infer<typeof breakerState>;
export type Outage = NonNullable<BreakerState['outage']>;

export const CLOSED: BreakerState = { timeouts: {}, lastError: '', openedAt: undefined, trials: {} };

const after = (times: Record<string, number> | undefined, limit: number): Record<string, number> =>
  Object.fromEntries(Object.entries(times ?? {}).filter(([, time]) => time > limit));

/** Returns when the breaker opened. One that has had no trial call for a minute counts as closed. */
export function openSince(state: BreakerState | undefined, now: number): number | undefined {
  if (state?.openedAt === undefined) return undefined;
  return Math.max(state.openedAt, ...Object.values(state.trials)) > now - COUNTED_FOR ? state.openedAt : undefined;
}

/** Returns `state` itself if the timeout changes nothing. */
export function afterTimeout(
  state: BreakerState | undefined,
  { uid, error, now }: { uid: string; error: string; now: number },
): BreakerState {
  if (state && openSince(state, now) !== undefined) return state;
  const timeouts = { ...after(state?.timeouts, now - COUNTED_FOR), [uid]: now };
  const openedAt = Object.keys(timeouts).length >= OBJECTS_TO_OPEN ? now : undefined;
  return { ...state, timeouts, lastError: error, openedAt, trials: {} };
}

/** Returns `state` itself if the denial adds nothing. */
export function afterDenial(state: BreakerState | undefined, key: string, denial: Denial): BreakerState | undefined {
  const { [key]: kept, ...others } = state?.denials ?? {};
  const isOld = ({ at }: Denial): boolean => at < denial.at - DENIAL_RENEWED_AFTER;
  if (kept && (denial.bytes > kept.bytes || (denial.bytes === kept.bytes && !isOld(kept)))) return state;
  const latest = Object.entries(others).toSorted(([, a], [, b]) => b.at - a.at);
  if (!latest.splice(MAX_DENIALS - 1).every(([, dropped]) => isOld(dropped))) return state;
  return { ...(state ?? CLOSED), denials: { ...Object.fromEntries(latest), [key]: denial } };
}

/**
 * Returns the state to store before a call, which is `state` itself unless the breaker is open, or 'hold' if the call
 * must wait. A lane is a group of similar calls, such as one namespace's. Each gets one trial at a time, so that calls
 * which hang for one tenant or class leave room for another's.
 */
export function beforeCall(
  state: BreakerState | undefined,
  { lane, deadline, now }: { lane: string; deadline: number; now: number },
): BreakerState | undefined | 'hold' {
  if (!state || openSince(state, now) === undefined) return state;
  const running = after(state.trials, now);
  const most = Object.hasOwn(state.trials, lane) ? MAX_REPEATED_TRIALS : MAX_TRIALS;
  if (Object.hasOwn(running, lane) || Object.keys(running).length >= most) return 'hold';
  const latest = Object.entries(state.trials)
    .toSorted(([, a], [, b]) => b - a)
    .slice(0, MAX_LANES_KEPT);
  return { ...state, trials: { ...Object.fromEntries(latest), [lane]: deadline } };
}
