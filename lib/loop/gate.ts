import { SECOND } from '../clock.ts';
import type { Entry } from '../ledger/entries.ts';
import { done, type Outcome, wait } from './outcome.ts';

/** The holder may have read the object before this message's change, so the message must come back. */
export const leaseHeld: Outcome = wait(SECOND, 'another worker holds the lease');

/** What to do instead of an attempt, or nothing if one may begin. */
export function gate(
  entry: Entry | undefined,
  fingerprint: string,
  messageIds: readonly string[],
  now: number,
): Outcome | undefined {
  if (!entry) return undefined;
  if (entry.leasedUntil !== undefined) return entry.leasedUntil > now ? leaseHeld : undefined;
  const remaining = (entry.notBefore ?? 0) - now;
  if (entry.fingerprint !== fingerprint || remaining <= 0) return undefined;
  // Duplicates are dropped, which leaves one sleeping message per key.
  return entry.sleeper && messageIds.includes(entry.sleeper) ? wait(remaining, 'backing off', entry.sleeper) : done;
}
