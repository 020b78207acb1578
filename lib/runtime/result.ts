import { errorMessage } from '../errors.ts';
import type { Backoff } from './backoff.ts';

/** A number of milliseconds, or a backoff that grows with each attempt. */
export type Delay = number | Backoff;

/** What a reconciler asks the runtime to do with its request. */
export type Result =
  /** Nothing is left to do. Under a lease, this removes the ledger entry. */
  | { kind: 'done' }
  /** Nothing has failed, but the request must be reconciled again. `retryToken` picks the copy that comes back. */
  | { kind: 'requeue'; reason: string; after: Delay; retryToken?: string }
  /** The attempt failed, and is retried. Without `after`, the default backoff applies. */
  | { kind: 'error'; reason: string; after?: Delay; cause?: unknown }
  /** The attempt failed, and repeating it cannot help. */
  | { kind: 'terminal'; reason: string };

export const done: Result = { kind: 'done' };

export const requeueAfter = (after: Delay, reason: string): Result => ({ kind: 'requeue', reason, after });

/** `cause` is logged with its stack, so it must hold no secret. */
export function failed(reason: string, { after, cause }: { after?: Delay; cause?: unknown } = {}): Result {
  return { kind: 'error', reason, after, cause };
}

export const failedWith = (cause: unknown, after?: Delay): Result => failed(errorMessage(cause), { after, cause });

export const terminal = (reason: string): Result => ({ kind: 'terminal', reason });
