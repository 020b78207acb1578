import { SECOND } from '../../lib/clock.ts';
import type { AdmissionRequest, AdmissionResponse } from '../../lib/runtime/webhook.ts';

export interface Waiting {
  request: AdmissionRequest;
  bytes: number;
  /** When the function must have answered for the answer to reach the API server. */
  deadline: number;
}

type Queued = Waiting & { answer: PromiseWithResolvers<AdmissionResponse> };

/** These keep a batch quick to answer, and under Lambda's 6 MB. */
const MAX_REQUESTS = 100;
const MAX_BYTES = 4 * 1024 * 1024;
/** A request with less time left than this is not worth sending again. */
const MIN_RESEND_TIME = SECOND / 2;
/** The function's timer may fire a moment before the bridge's clock shows the deadline. */
const TIMER_SLACK = 20;

/** Keeps one invocation in flight per key. The next takes whatever arrived meanwhile, so a lone request never waits. */
export class Batcher {
  readonly #send: (batch: Waiting[]) => Promise<AdmissionResponse[]>;
  readonly #queues = new Map<string, Queued[]>();

  /** `send` returns one answer per request, in order. It has until the earliest deadline in the batch. */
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
      queue.unshift(...(await this.#deliver(queue.splice(0, end < 0 ? queue.length : end))));
    }
    this.#queues.delete(key);
  }

  /** Returns the requests to send again: those that another request's deadline cut short, and still have time. */
  async #deliver(batch: Queued[]): Promise<Queued[]> {
    const sentAt = Date.now();
    // A request whose answer would come too late must not reserve anything.
    const live = batch.filter(({ deadline }) => deadline > sentAt);
    for (const { deadline, answer } of batch) {
      if (deadline <= sentAt) answer.reject(new Error('it waited too long behind other requests'));
    }
    if (live.length === 0) return [];

    const earliest = Math.min(...live.map(({ deadline }) => deadline));
    const { responses, failure } = await this.#send(live).then(
      (responses) => ({ responses, failure: undefined }),
      (failure: unknown) => ({ responses: [], failure }),
    );
    const cutShort = Date.now() >= earliest - TIMER_SLACK;
    const again: Queued[] = [];
    for (const [index, queued] of live.entries()) {
      const response = responses[index];
      if (cutShort && !response?.allowed && queued.deadline > Date.now() + MIN_RESEND_TIME) again.push(queued);
      else if (response) queued.answer.resolve(response);
      else queued.answer.reject(failure);
    }
    return again;
  }
}
