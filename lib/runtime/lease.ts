import { MINUTE, SECOND } from '../clock.ts';
import { type Entry, isRunning } from '../ledger/entry.ts';
import { type Backoff, backoffDelay } from './backoff.ts';
import { type ObjectRequest, type Request, toStoredKey } from './request.ts';
import { done, failedWith, type Result, requeueAfter } from './result.ts';
import type { Scope } from './scope.ts';

/** A call's deadline is this long before the lease expires, which allows for clock skew between workers. */
const CLOCK_MARGIN = 2 * SECOND;
/** The time that a lease allows for the reads between taking it and making the call. */
const READ_ALLOWANCE = 8 * SECOND;
const MAX_ERROR_LENGTH = 1024;

export class LeaseLostError extends Error {
  override name = 'LeaseLostError';
  override message = 'the lease ran out';
}

interface LeaseOptions<State> {
  /** The object's ledger entry as it was last read. The lease is refused if the entry has changed since. */
  entry: Entry<State> | undefined;
  /** A digest of the desired state. When it changes, the backoff and the count of attempts start over. */
  fingerprint: string;
  /** How long one call to the driver may take. */
  timeout: number;
  /** Replaces the entry's state, in the same write that takes the lease. */
  state?: State;
}

/**
 * A time-limited lock on calling a driver about one object. It is a field of the object's ledger entry, and has nothing
 * to do with Kubernetes' Lease objects.
 */
export class Lease<State> {
  /** What the entry will hold when the attempt ends unfinished. Only `checkpoint` makes it survive a crash. */
  state: State | undefined;
  readonly #scope: Scope<State, Request>;
  readonly #timeout: number;
  #entry: Entry<State>;
  #writtenAt = 0;

  private constructor(scope: Scope<State, Request>, { entry, fingerprint, timeout, state }: LeaseOptions<State>) {
    const sameDesiredState = entry?.fingerprint === fingerprint;
    this.#scope = scope;
    this.#timeout = timeout;
    this.state = state ?? entry?.state;
    this.#entry = {
      controller: scope.controller.name,
      object: toStoredKey(scope.request),
      revision: '',
      createdAt: entry?.createdAt ?? scope.clock.now(),
      restoreId: scope.restoreId,
      fingerprint,
      attempts: sameDesiredState ? entry.attempts + 1 : 1,
      failures: sameDesiredState ? entry.failures : undefined,
      lastError: entry?.lastError,
      views: entry?.views,
    };
  }

  /** Returns undefined if another worker wrote the entry first. */
  static async take<State>(
    scope: Scope<State, Request>,
    options: LeaseOptions<State>,
  ): Promise<Lease<State> | undefined> {
    const lease = new Lease(scope, options);
    return (await lease.#write(options.entry, { leasedUntil: lease.#expiry() })) ? lease : undefined;
  }

  /** The number of attempts under the present fingerprint, this one included. */
  get attempts(): number {
    return this.#entry.attempts;
  }

  /** Counts this attempt as a failure, which lengthens the default backoff, and returns the count. */
  countFailure(): number {
    this.#entry.failures = (this.#entry.failures ?? 0) + 1;
    return this.#entry.failures;
  }

  /**
   * Returns the absolute deadline for a call that begins now, or throws if the lease has run out. The deadline is
   * before the lease's end, so however long this worker stalls, its call cannot overlap the next worker's.
   */
  deadline(timeout = this.#timeout): number {
    const now = this.#scope.clock.now();
    const deadline = Math.min(now + timeout, (this.#entry.leasedUntil ?? 0) - CLOCK_MARGIN);
    if (deadline <= now) throw new LeaseLostError();
    return deadline;
  }

  /** Like `deadline`, for an attempt that makes many calls: it first renews a lease that is running low. */
  async renewedDeadline(): Promise<number> {
    if (this.#scope.clock.now() - this.#writtenAt > this.#timeout / 2) await this.checkpoint(this.state);
    return this.deadline();
  }

  /**
   * Throws if the lease has run out. Called between reading an object and a write that is guarded by that read, it
   * keeps a worker that stalled from writing over the next worker's changes.
   */
  assertHeld(): void {
    this.deadline();
  }

  /** Makes `state` durable and renews the lease. Throws if another worker has taken the entry. */
  async checkpoint(state: State | undefined): Promise<void> {
    this.state = state;
    if (!(await this.#write(this.#entry, { leasedUntil: this.#expiry() }))) throw new LeaseLostError();
  }

  /** Writes the entry anew with `state`, due at once, if another worker has removed it. Otherwise does nothing. */
  async recreate(state: State): Promise<void> {
    this.state = state;
    await this.#write(undefined, { leasedUntil: undefined });
  }

  /** Ends the lease and keeps the entry, whose next attempt is due at `notBefore`. */
  async release(notBefore: number, reason: string): Promise<void> {
    const [retryToken] = this.#scope.retryTokens;
    const views = this.#scope.request.views ?? this.#entry.views;
    const lastError = reason.slice(0, MAX_ERROR_LENGTH);
    const changes = { leasedUntil: undefined, notBefore, retryToken, views, lastError };
    if (!(await this.#write(this.#entry, changes))) throw new LeaseLostError();
  }

  async removeEntry(): Promise<void> {
    if (!(await this.#scope.entries.remove(this.#entry))) throw new LeaseLostError();
  }

  #expiry(): number {
    return this.#scope.clock.now() + Math.min(MINUTE, this.#timeout + READ_ALLOWANCE + CLOCK_MARGIN);
  }

  async #write(previous: Entry<State> | undefined, changes: Partial<Entry<State>>): Promise<boolean> {
    const { entries, controller, clock, newId } = this.#scope;
    const entry = { ...this.#entry, ...changes, state: this.state, revision: newId() };
    const startedAt = clock.now();
    if (!(await entries.replace(controller, previous, entry))) return false;
    this.#entry = entry;
    this.#writtenAt = startedAt;
    return true;
  }
}

/** The lease's holder may have read the object before the change that caused this request, so it is requeued. */
const leaseHeld: Result = requeueAfter(SECOND, 'another worker holds the lease');

/** Returns undefined if an attempt may begin. Otherwise returns what to do with the request instead. */
export function checkBackoff(
  entry: Entry | undefined,
  fingerprint: string,
  retryTokens: readonly string[],
  now: number,
): Result | undefined {
  if (!entry) return undefined;
  if (entry.leasedUntil !== undefined) return entry.leasedUntil > now ? leaseHeld : undefined;
  const remaining = (entry.notBefore ?? 0) - now;
  if (entry.fingerprint !== fingerprint || remaining <= 0) return undefined;
  // One message waits out the backoff. Any other message for the object is a duplicate, and is dropped.
  const token = entry.retryToken;
  const carriesRetry = token !== undefined && retryTokens.includes(token);
  return carriesRetry ? { kind: 'requeue', reason: 'backing off', after: remaining, retryToken: token } : done;
}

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
