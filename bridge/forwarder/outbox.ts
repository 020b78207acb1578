import { SECOND, systemClock } from '../../lib/clock.ts';
import { errorFields } from '../../lib/errors.ts';
import type { Logger } from '../../lib/log.ts';
import { backoffDelay } from '../../lib/runtime/backoff.ts';
import { mergeRequests, queueKey, type Request } from '../../lib/runtime/request.ts';

/** As many as SQS takes in one call. */
const BATCH_SIZE = 10;
const CONCURRENT_SENDS = 2;
const RESEND = { start: SECOND / 4, max: 10 * SECOND };
/** Bounds the bridge's memory while the queue is unreachable. The sweep finds whatever is dropped. */
const MAX_PENDING = 100_000;

/** Sends a queue's requests in batches, merges duplicates, and retries failures. It never waits to fill a batch. */
export class Outbox {
  readonly #send: (requests: Request[]) => Promise<void>;
  readonly #log: Logger;
  readonly #signal: AbortSignal;
  readonly #pending = new Map<string, Request>();
  readonly #senders = new Set<Promise<void>>();

  /** Once `signal` aborts, a failed send is not repeated. */
  constructor(send: (requests: Request[]) => Promise<void>, log: Logger, signal: AbortSignal) {
    this.#send = send;
    this.#log = log;
    this.#signal = signal;
  }

  get size(): number {
    return this.#pending.size;
  }

  add(request: Request): void {
    if (this.#pending.size >= MAX_PENDING) return;
    const id = `${queueKey(request)} ${Boolean(request.deleted)}`;
    this.#pending.set(id, mergeRequests(this.#pending.get(id) ?? request, request));
    this.#startSender();
  }

  async drained(): Promise<void> {
    while (this.#senders.size > 0) await Promise.all(this.#senders);
  }

  #startSender(): void {
    if (this.#senders.size >= CONCURRENT_SENDS) return;
    // Starting on the next turn of the event loop lets the requests of one chunk of events share a batch.
    const sender: Promise<void> = new Promise(setImmediate).then(async () => {
      while (this.#pending.size > 0) await this.#deliver(this.#takeBatch());
      this.#senders.delete(sender);
    });
    this.#senders.add(sender);
  }

  #takeBatch(): Request[] {
    const batch = this.#pending.entries().take(BATCH_SIZE).toArray();
    for (const [id] of batch) this.#pending.delete(id);
    return batch.map(([, request]) => request);
  }

  async #deliver(batch: Request[]): Promise<void> {
    for (let failures = 1; ; failures++) {
      try {
        return await this.#send(batch);
      } catch (error) {
        this.#log.warn(errorFields(error), 'could not forward events');
        if (this.#signal.aborted) return this.#pending.clear();
        await systemClock.sleep(backoffDelay(RESEND, failures, Math.random()), this.#signal);
      }
    }
  }
}

const INTERVAL = 500;

/** Emits a key's first request at once, and then at most one per interval, into which the others are merged. */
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
