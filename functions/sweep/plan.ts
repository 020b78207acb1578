import { MINUTE } from '../../lib/clock.ts';
import { dueAt, type Entry } from '../../lib/ledger/entries.ts';

const SWEEP_INTERVAL = MINUTE;

/**
 * How long to delay a message for an entry, or nothing if a later sweep will be in time.
 * A message that came early would be dropped as a duplicate of the sleeping one, which may be lost.
 */
export function wakeDelay(entry: Entry, now: number): number | undefined {
  const remaining = dueAt(entry) - now;
  return remaining <= SWEEP_INTERVAL ? Math.max(0, remaining) : undefined;
}

/** Half an interval of slack keeps a schedule that fires a little early from skipping a turn. */
export function listIsDue(listedAt: number, listInterval: number, now: number): boolean {
  return now - listedAt >= listInterval - SWEEP_INTERVAL / 2;
}
