import type { Entry } from '../ledger/entry.ts';
import { isRunning } from '../ledger/entry.ts';
import { type Backoff, backoffDelay } from './backoff.ts';
import { checkBackoff, leaseHeld } from './check-backoff.ts';
import { Lease, LeaseLostError, type LeaseOptions } from './lease.ts';
import type { ObjectRequest, Request } from './request.ts';
import { done, failedWith, type Result } from './result.ts';
import type { Scope } from './scope.ts';

/** A scope whose worker holds the lease on the request's object. */
export interface LeasedScope<State, R = ObjectRequest> extends Scope<State, R> {
  lease: Lease<State>;
}

/** Removes the entry if the work is done. Otherwise stores its state, and when the next attempt is due. */
async function endLease<State>(scope: LeasedScope<State, Request>, result: Result, backoff: Backoff): Promise<Result> {
  const { lease, clock, random } = scope;
  if (result.kind === 'done') {
    await lease.removeEntry();
    return done;
  }
  if (result.kind === 'terminal') {
    await lease.release(clock.now() + backoff.max, result.reason);
    return result;
  }
  const after = result.after ?? backoff;
  const count = result.after === undefined ? lease.countFailure() : lease.attempts;
  const delay = typeof after === 'number' ? after : backoffDelay(after, count, random());
  await lease.release(clock.now() + delay, result.reason);
  return { ...result, after: delay };
}

/**
 * Runs `work` under the lease on the request's object, unless another worker has it or the object is backing off.
 * What was read before the lease may be stale, so `work` must read again before it calls a driver.
 */
export async function withLease<State, R extends Request>(
  scope: Scope<State, R>,
  options: LeaseOptions<State> & { backoff: Backoff },
  work: (scope: LeasedScope<State, R>) => Promise<Result>,
): Promise<Result> {
  const notDue = checkBackoff(options.entry, options.fingerprint, scope.retryTokens, scope.clock.now());
  if (notDue) return notDue;
  const lease = await Lease.take(scope, options);
  if (!lease) return leaseHeld;

  const leased = { ...scope, lease };
  const result = await work(leased).catch((error: unknown) =>
    failedWith(error, error instanceof LeaseLostError ? 0 : undefined),
  );
  try {
    return await endLease(leased, result, options.backoff);
  } catch (error) {
    if (error instanceof LeaseLostError) return leaseHeld;
    throw error;
  }
}

/** Removes an entry that holds only a backoff, once its work is no longer wanted. Waits for a worker that has it. */
export async function removeIdleEntry({ entries, clock }: Scope, entry: Entry | undefined): Promise<Result> {
  if (!entry) return done;
  return !isRunning(entry, clock.now()) && (await entries.remove(entry)) ? done : leaseHeld;
}
