import { backoffDelay } from '../lib/backoff.ts';
import { SECOND, systemClock } from '../lib/clock.ts';
import { errorMessage } from '../lib/errors.ts';
import type { Logger } from '../lib/log.ts';
import type { Hint } from '../lib/loop/message.ts';
import { SQS_BATCH_SIZE } from '../lib/loop/queues.ts';

const CONCURRENT_SENDS = 2;
const RESEND = { start: SECOND / 4, max: 10 * SECOND };
/** Bounds memory while SQS is unreachable. The sweep finds whatever is dropped. */
const MAX_PENDING = 100_000;

/** Sends one queue's hints in batches, each key once, and keeps trying. A lone hint waits for nothing. */
export class Outbox {
  readonly #send: (hints: Hint[]) => Promise<void>;
  readonly #log: Logger;
  readonly #signal: AbortSignal;
  readonly #pending = new Map<string, Hint>();
  readonly #senders = new Set<Promise<void>>();

  /** Once `signal` aborts, a failed send is not repeated. */
  constructor(send: (hints: Hint[]) => Promise<void>, log: Logger, signal: AbortSignal) {
    this.#send = send;
    this.#log = log;
    this.#signal = signal;
  }

  get size(): number {
    return this.#pending.size;
  }

  add(hint: Hint): void {
    if (this.#pending.size >= MAX_PENDING) return;
    this.#pending.set([hint.kind, hint.namespace, hint.name, hint.uid, Boolean(hint.deleted)].join('/'), hint);
    this.#startSender();
  }

  async drained(): Promise<void> {
    while (this.#senders.size > 0) await Promise.all(this.#senders);
  }

  #startSender(): void {
    if (this.#senders.size >= CONCURRENT_SENDS) return;
    // Starting a turn later lets the hints of one chunk of events share a batch.
    const sender: Promise<void> = new Promise(setImmediate).then(async () => {
      while (this.#pending.size > 0) await this.#deliver(this.#takeBatch());
      this.#senders.delete(sender);
    });
    this.#senders.add(sender);
  }

  #takeBatch(): Hint[] {
    const batch = this.#pending.entries().take(SQS_BATCH_SIZE).toArray();
    for (const [id] of batch) this.#pending.delete(id);
    return batch.map(([, hint]) => hint);
  }

  async #deliver(batch: Hint[]): Promise<void> {
    for (let failures = 1; ; failures++) {
      try {
        return await this.#send(batch);
      } catch (error) {
        this.#log.warn({ error: errorMessage(error) }, 'could not forward events');
        if (this.#signal.aborted) return this.#pending.clear();
        await systemClock.sleep(backoffDelay(RESEND, failures, Math.random()), this.#signal);
      }
    }
  }
}
