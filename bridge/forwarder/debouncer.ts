import type { Request } from '../../lib/runtime/request.ts';
import { mergeRequests, queueKey } from '../../lib/runtime/request.ts';

const INTERVAL = 500;

/** Passes a key's first request at once, and then one per interval for as long as more come. None is lost: they merge. */
export class Debouncer {
  readonly #emit: (request: Request) => void;
  /** The keys that were passed within the interval, each with the request that is being held back. */
  readonly #recent = new Map<string, Request | undefined>();

  constructor(emit: (request: Request) => void) {
    this.#emit = emit;
  }

  add(request: Request): void {
    const key = queueKey(request);
    const held = this.#recent.get(key);
    if (this.#recent.has(key)) return void this.#recent.set(key, mergeRequests(held ?? request, request));
    this.#emit(request);
    this.#recent.set(key, undefined);
    setTimeout(() => this.#release(key), INTERVAL).unref();
  }

  flush(): void {
    for (const key of [...this.#recent.keys()]) this.#release(key);
  }

  #release(key: string): void {
    const held = this.#recent.get(key);
    this.#recent.delete(key);
    if (held) this.add(held);
  }
}
