import { type Backoff, backoffDelay } from '../backoff.ts';
import { errorMessage } from '../errors.ts';
import type { Context } from './context.ts';
import { gate, leaseHeld } from './gate.ts';
import { Lease, LeaseLostError, type Terms } from './lease.ts';
import { done, type Outcome, retry } from './outcome.ts';

export type Verdict =
  /** Nothing is left to do or to remember: the entry goes. */
  | { settled: true }
  /** The entry stays, with `lease.state`. `after` takes the place of the usual backoff. */
  | { settled: false; reason: string; after?: number | Backoff };

export const settled: Verdict = { settled: true };
export const unsettled = (reason: string, after?: number | Backoff): Verdict => ({ settled: false, reason, after });

/**
 * Runs `work` under the object's lease, unless the lease is held or the object is backing off.
 * What was read before the lease may be stale: `work` reads again before it calls a driver.
 */
export async function attempt<State>(
  context: Context,
  terms: Terms<State> & { backoff: Backoff },
  work: (lease: Lease<State>) => Promise<Verdict>,
): Promise<Outcome> {
  const { clock, messageIds, random } = context;
  const instead = gate(terms.entry, terms.fingerprint, messageIds, clock.now());
  if (instead) return instead;
  const lease = await Lease.take(context, terms);
  if (!lease) return leaseHeld;

  const verdict = await work(lease).catch((error: unknown) =>
    unsettled(errorMessage(error), error instanceof LeaseLostError ? 0 : undefined),
  );
  try {
    if (verdict.settled) {
      await lease.settle();
      return done;
    }
    const after = verdict.after ?? terms.backoff;
    const count = verdict.after === undefined ? lease.countFailure() : lease.attempts;
    const delay = typeof after === 'number' ? after : backoffDelay(after, count, random());
    await lease.release(clock.now() + delay, verdict.reason);
    return retry(verdict.reason, delay);
  } catch (error) {
    if (error instanceof LeaseLostError) return leaseHeld;
    throw error;
  }
}
