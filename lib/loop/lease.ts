import { MINUTE, SECOND } from '../clock.ts';
import type { Entry } from '../ledger/entries.ts';
import type { Context } from './context.ts';
import type { ObjectKey } from './message.ts';

/** A call ends this long before its lease, which covers the difference between two workers' clocks. */
const CLOCK_MARGIN = 2 * SECOND;
/** For the reads between taking a lease and making the call. */
const READ_ALLOWANCE = 8 * SECOND;

export class LeaseLostError extends Error {
  override name = 'LeaseLostError';
  override message = 'the lease ran out';
}

export interface Terms<State> {
  object: ObjectKey;
  /** As last read. The lease is refused if it has changed since. */
  entry: Entry<State> | undefined;
  /** A digest of the desired state. When it changes, the wait and the count of attempts start over. */
  fingerprint: string;
  /** How long one call to the driver may take. */
  timeout: number;
}

/** The sole right, for a time, to call a driver about one object. */
export class Lease<State> {
  /** What the entry will hold if the attempt fails. Only `record` makes it survive a crash. */
  state: State | undefined;
  /** The last holder never let go, so what it had begun may still be under way. */
  readonly interrupted: boolean;
  readonly #context: Context;
  readonly #timeout: number;
  #entry: Entry<State>;

  private constructor(context: Context, { object, entry, fingerprint, timeout }: Terms<State>) {
    const { kind, namespace, name, uid } = object;
    this.#context = context;
    this.#timeout = timeout;
    this.state = entry?.state;
    this.interrupted = entry?.leasedUntil !== undefined;
    this.#entry = {
      concern: context.concern,
      object: { kind, namespace, name, uid },
      revision: '',
      createdAt: entry?.createdAt ?? context.clock.now(),
      fingerprint,
      attempts: entry?.fingerprint === fingerprint ? entry.attempts + 1 : 1,
      failures: entry?.fingerprint === fingerprint ? entry.failures : undefined,
      lastError: entry?.lastError,
    };
  }

  /** Nothing, if another worker was first. */
  static async take<State>(context: Context, terms: Terms<State>): Promise<Lease<State> | undefined> {
    const lease = new Lease(context, terms);
    return (await lease.#write(terms.entry, { leasedUntil: lease.#expiry() })) ? lease : undefined;
  }

  /** Under this fingerprint, the present one included. */
  get attempts(): number {
    return this.#entry.attempts;
  }

  /** Counts this attempt towards the usual backoff, and gives the count. */
  countFailure(): number {
    this.#entry.failures = (this.#entry.failures ?? 0) + 1;
    return this.#entry.failures;
  }

  /** The absolute deadline of a call that begins now. It ends before the lease, however long the worker stalls. */
  deadline(timeout = this.#timeout): number {
    const now = this.#context.clock.now();
    const deadline = Math.min(now + timeout, (this.#entry.leasedUntil ?? 0) - CLOCK_MARGIN);
    if (deadline <= now) throw new LeaseLostError();
    return deadline;
  }

  /** Makes `state` durable and renews the lease. */
  async record(state: State | undefined): Promise<void> {
    this.state = state;
    if (!(await this.#write(this.#entry, { leasedUntil: this.#expiry() }))) throw new LeaseLostError();
  }

  /** Puts `state` back, due at once, if the entry has been removed from under this worker. */
  async restore(state: State): Promise<void> {
    this.state = state;
    await this.#write(undefined, { leasedUntil: undefined });
  }

  async release(notBefore: number, lastError: string): Promise<void> {
    const sleeper = this.#context.messageIds[0];
    const released = { leasedUntil: undefined, notBefore, sleeper, lastError: lastError.slice(0, 1024) };
    if (!(await this.#write(this.#entry, released))) throw new LeaseLostError();
  }

  async settle(): Promise<void> {
    if (!(await this.#context.entries.remove(this.#entry))) throw new LeaseLostError();
  }

  #expiry(): number {
    return this.#context.clock.now() + Math.min(MINUTE, this.#timeout + READ_ALLOWANCE + CLOCK_MARGIN);
  }

  async #write(previous: Entry<State> | undefined, changes: Partial<Entry<State>>): Promise<boolean> {
    const entry = { ...this.#entry, ...changes, state: this.state, revision: this.#context.newId() };
    const written = await this.#context.entries.replace(previous, entry);
    if (written) this.#entry = entry;
    return written;
  }
}
