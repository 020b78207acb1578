import { IDS_PER_REQUEST } from './reach.ts';

interface Batch<Answer> {
  keys: Set<string>;
  deadline: number;
  answer: Promise<Answer>;
}

/**
 * Merges the look-ups that arrive while a request waits under the rate limit into that request. A batch closes before
 * it is sent, so no caller gets an answer that is older than its question.
 */
export class Batcher<Answer> {
  #open: Batch<Answer> | undefined;
  readonly #awaitTurn: (deadline: number) => Promise<void>;
  readonly #send: (keys: string[], deadline: number) => Promise<Answer>;

  constructor(
    awaitTurn: (deadline: number) => Promise<void>,
    send: (keys: string[], deadline: number) => Promise<Answer>,
  ) {
    this.#awaitTurn = awaitTurn;
    this.#send = send;
  }

  /** Returns the answer for all the keys of the batch. */
  ask(key: string, deadline: number): Promise<Answer> {
    if (!this.#open || this.#open.keys.size >= IDS_PER_REQUEST) this.#open = this.#begin(deadline);
    this.#open.keys.add(key);
    this.#open.deadline = Math.min(this.#open.deadline, deadline);
    return this.#open.answer;
  }

  #begin(deadline: number): Batch<Answer> {
    const close = (): void => {
      if (this.#open === batch) this.#open = undefined;
    };
    const batch: Batch<Answer> = {
      keys: new Set(),
      deadline,
      answer: this.#awaitTurn(deadline)
        .finally(close)
        .then(() => this.#send([...batch.keys], batch.deadline)),
    };
    return batch;
  }
}
