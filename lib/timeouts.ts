import { type Clock, SECOND } from './clock.ts';

/** Starts `work` unless `signal` has aborted, and rejects as soon as it does. The work itself is not stopped. */
export function abortable<T>(work: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work();
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    // Many calls share one signal, and Node warns of a leak when one signal has more than ten listeners.
    const own = AbortSignal.any([signal]);
    const abort = (): void => reject(own.reason);
    own.addEventListener('abort', abort);
    work()
      .then(resolve, reject)
      .finally(() => own.removeEventListener('abort', abort));
  });
}

function race<T, Late>(
  clock: Clock,
  ms: number,
  work: Promise<T>,
  onTimeout: () => Late | Promise<Late>,
): Promise<T | Late> {
  const settled = new AbortController();
  return Promise.race([work, clock.sleep(ms, settled.signal).then(onTimeout)]).finally(() => settled.abort());
}

/** Rejects with `message` if `work` has not settled after `ms`. The work itself is not stopped. */
export const within = <T>(clock: Clock, ms: number, message: string, work: Promise<T>): Promise<T> =>
  race(clock, ms, work, () => Promise.reject<never>(new Error(message)));

/** Like `within`, but returns undefined when the time is up. */
export const waitAtMost = <T>(clock: Clock, ms: number, work: Promise<T>): Promise<T | undefined> =>
  race(clock, ms, work, () => undefined);

/**
 * A connection that has been idle for this long is not reused: the peer or a NAT gateway may have dropped it silently
 * while Lambda had the process frozen. It is less than the time between two sweeps.
 */
export const MAX_IDLE = 45 * SECOND;
