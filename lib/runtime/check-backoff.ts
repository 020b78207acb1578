import { SECOND } from '../clock.ts';
import type { Entry } from '../ledger/entry.ts';
import { done, type Result, requeueAfter } from './result.ts';

/** The lease's holder may have read the object before the change that this request is about, so the request returns. */
export const leaseHeld: Result = requeueAfter(SECOND, 'another worker holds the lease');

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
