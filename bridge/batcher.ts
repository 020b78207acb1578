import type { AdmissionRequest, AdmissionResponse } from '../lib/admission.ts';

export interface Waiting {
  request: AdmissionRequest;
  bytes: number;
  /** When the relay gives up on it. */
  deadline: number;
}

type Queued = Waiting & { answer: PromiseWithResolvers<AdmissionResponse> };

/** As many requests as one ledger record holds, in fewer bytes than Lambda's 6 MB. */
const MAX_REQUESTS = 100;
const MAX_BYTES = 4 * 1024 * 1024;

/** Keeps one invocation in flight per key. The next takes whatever arrived meanwhile, so a lone request never waits. */
export class Batcher {
  readonly #send: (batch: Waiting[]) => Promise<AdmissionResponse[]>;
  readonly #queues = new Map<string, Queued[]>();

  /** `send` gives one answer per request, in order. */
  constructor(send: (batch: Waiting[]) => Promise<AdmissionResponse[]>) {
    this.#send = send;
  }

  ask(key: string, waiting: Waiting): Promise<AdmissionResponse> {
    const queued = { ...waiting, answer: Promise.withResolvers<AdmissionResponse>() };
    const queue = this.#queues.get(key);
    if (queue) queue.push(queued);
    else void this.#drain(key, [queued]);
    return queued.answer.promise;
  }

  async #drain(key: string, queue: Queued[]): Promise<void> {
    this.#queues.set(key, queue);
    while (queue.length > 0) {
      let bytes = 0;
      const end = queue.findIndex((queued, index) => {
        bytes += queued.bytes;
        return index === MAX_REQUESTS || (index > 0 && bytes > MAX_BYTES);
      });
      await this.#deliver(queue.splice(0, end < 0 ? queue.length : end));
    }
    this.#queues.delete(key);
  }

  async #deliver(batch: Queued[]): Promise<void> {
    // What the relay has given up on must not reserve anything.
    const live = batch.filter(({ deadline }) => deadline > Date.now());
    try {
      const responses = live.length > 0 ? await this.#send(live) : [];
      for (const [index, response] of responses.entries()) live[index]?.answer.resolve(response);
      for (const { answer } of batch) answer.reject(new Error('it waited too long behind other requests'));
    } catch (error) {
      for (const { answer } of batch) answer.reject(error);
    }
  }
}
