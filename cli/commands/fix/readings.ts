import { type Clock, SECOND } from '../../../lib/clock.ts';

/**
 * A reading is reused for this long, or for as long as it took if that is longer, so that reading never takes most of a
 * run.
 */
const FRESH_FOR = 5 * SECOND;

/** Live readings of the cluster, one at a time, which all the fixes of one run share. */
export class Readings<T> {
  readonly #read: () => Promise<T>;
  readonly #clock: Clock;
  #latest: { reading: Promise<T>; freshUntil: number } | undefined;
  #queued: Promise<T> | undefined;

  constructor(read: () => Promise<T>, clock: Clock) {
    this.#read = read;
    this.#clock = clock;
  }

  /** Returns a reading that is under way, or has only just ended. */
  fresh(): Promise<T> {
    return this.#latest && this.#clock.now() < this.#latest.freshUntil ? this.#latest.reading : this.next();
  }

  /** Returns a reading that begins after this call. */
  next(): Promise<T> {
    this.#queued ??= Promise.allSettled([this.#latest?.reading]).then(() => {
      const began = this.#clock.now();
      const latest = { reading: this.#read(), freshUntil: Infinity };
      [this.#latest, this.#queued] = [latest, undefined];
      return latest.reading.finally(() => {
        const ended = this.#clock.now();
        latest.freshUntil = ended + Math.max(FRESH_FOR, ended - began);
      });
    });
    return this.#queued;
  }
}
