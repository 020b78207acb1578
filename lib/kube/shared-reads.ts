import { type Clock, SECOND, systemClock } from '../clock.ts';

/** How long callers wait for the running read to end. After that it may be hanging, so theirs starts anyway. */
const MAX_WAIT = SECOND;

/** Lets concurrent callers share a read, with the guarantee that it began after each of them asked. */
export class SharedReads {
  readonly #clock: Clock;
  readonly #running = new Map<string, Promise<unknown>>();
  readonly #next = new Map<string, Promise<unknown>>();

  constructor(clock: Clock = systemClock) {
    this.#clock = clock;
  }

  read<T>(key: string, begin: () => Promise<T>): Promise<T> {
    const waiting = this.#next.get(key);
    if (waiting) return waiting as Promise<T>;
    const running = this.#running.get(key);
    if (!running) return this.#start(key, begin);

    const started = new AbortController();
    const start = (): Promise<T> => {
      started.abort();
      this.#next.delete(key);
      return this.#start(key, begin);
    };
    const next = Promise.race([running, this.#clock.sleep(MAX_WAIT, started.signal)]).then(start, start);
    this.#next.set(key, next);
    return next;
  }

  #start<T>(key: string, begin: () => Promise<T>): Promise<T> {
    const read: Promise<T> = begin().finally(() => {
      if (this.#running.get(key) === read) this.#running.delete(key);
    });
    this.#running.set(key, read);
    return read;
  }
}
