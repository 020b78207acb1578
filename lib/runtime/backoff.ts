import { MINUTE, SECOND } from '../clock.ts';

export interface Backoff {
  start: number;
  max: number;
}

export const DEFAULT_BACKOFF: Backoff = { start: SECOND, max: 5 * MINUTE };

/** The wait in milliseconds after the given number of failures. `jitter`, in [0, 1), takes off up to a fifth. */
export function backoffDelay({ start, max }: Backoff, failures: number, jitter: number): number {
  return Math.round(Math.min(max, start * 2 ** Math.max(0, failures - 1)) * (1 - jitter / 5));
}

export function atMost(limit: number, { start, max }: Backoff): Backoff {
  return { start: Math.min(start, limit), max: Math.min(max, limit) };
}

/**
 * The backoff for a failure that comes before any call to the driver, such as a missing Secret. No watch reports that
 * it has been fixed, so the retries stay frequent.
 */
export const inputBackoff = (backoff: Backoff): Backoff => atMost(30 * SECOND, backoff);
