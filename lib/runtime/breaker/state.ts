import * as z from 'zod';
import { MINUTE, SECOND } from '../../clock.ts';

/** One object whose calls always hang is not a sick driver. */
export const OBJECTS_TO_OPEN = 5;
const COUNTED_FOR = MINUTE;
/** So an open breaker's driver holds at most this many invocations. */
const MAX_TRIALS = 10;
/** Lanes whose trial has timed out get fewer, which leaves room for one that has not been tried. */
const MAX_REPEATED_TRIALS = 5;
const MAX_LANES_KEPT = 500;

const MAX_DENIALS = 20;
/** So a flood of denied claims costs few writes. */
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

/** A create that failed, perhaps for want of a right of Stowage's. */
export type Denial = z.infer<typeof denialSchema>;

/** A driver's circuit breaker. It has no state while the driver answers and makes volumes. */
export const breakerState = z.object({
  /** When calls timed out since the last answer, by the UID of their object. */
  timeouts: z.record(z.string(), z.number()),
  lastError: z.string(),
  openedAt: z.number().optional(),
  /** By lane, the deadline of the last call that was let through while it is open. */
  trials: z.record(z.string(), z.number()),
  /** Since the last create that succeeded: the smallest that was denied, for each namespace and class. */
  denials: z.record(z.string(), denialSchema).optional(),
  /** Set once a probe has found that the denials are everyone's. */
  outage: z.object({ since: z.number(), cause: z.string(), error: z.string() }).optional(),
  /** A digest of what that probe went by. */
  judged: z.string().optional(),
});

export type BreakerState = z.infer<typeof breakerState>;
export type Outage = NonNullable<BreakerState['outage']>;

export const CLOSED: BreakerState = { timeouts: {}, lastError: '', openedAt: undefined, trials: {} };

const after = (times: Record<string, number> | undefined, limit: number): Record<string, number> =>
  Object.fromEntries(Object.entries(times ?? {}).filter(([, time]) => time > limit));

/** A breaker that no call has come to for a while says nothing of the driver any more. */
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
 * Returns the state under which a call may go ahead, which is `state` itself unless the breaker is open.
 * Each lane gets one trial at a time, so that calls which hang for one tenant or class leave room for another's.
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
