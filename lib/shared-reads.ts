/** Lets concurrent callers share a read, with the guarantee that it began after each of them asked. */
export class SharedReads {
  readonly #running = new Map<string, Promise<unknown>>();
  readonly #next = new Map<string, Promise<unknown>>();

  read<T>(key: string, begin: () => Promise<T>): Promise<T> {
    const waiting = this.#next.get(key);
    if (waiting) return waiting as Promise<T>;
    const running = this.#running.get(key);
    if (!running) return this.#start(key, begin);

    const start = (): Promise<T> => {
      this.#next.delete(key);
      return this.#start(key, begin);
    };
    const next = running.then(start, start);
    this.#next.set(key, next);
    return next;
  }

  #start<T>(key: string, begin: () => Promise<T>): Promise<T> {
    const read = begin().finally(() => this.#running.delete(key));
    this.#running.set(key, read);
    return read;
  }
}
