import type { Hint } from '../lib/loop/message.ts';

const INTERVAL = 500;

/** Passes a key's first hint at once, and then one per interval for as long as more come. The last is never lost. */
export class Pacer {
  readonly #emit: (hint: Hint) => void;
  /** The keys that were passed within the interval, each with the hint that is being held back. */
  readonly #recent = new Map<string, Hint | undefined>();

  constructor(emit: (hint: Hint) => void) {
    this.#emit = emit;
  }

  add(hint: Hint): void {
    if (this.#recent.has(hint.uid)) return void this.#recent.set(hint.uid, hint);
    this.#emit(hint);
    this.#recent.set(hint.uid, undefined);
    setTimeout(() => this.#release(hint.uid), INTERVAL).unref();
  }

  flush(): void {
    for (const uid of [...this.#recent.keys()]) this.#release(uid);
  }

  #release(uid: string): void {
    const held = this.#recent.get(uid);
    this.#recent.delete(uid);
    if (held) this.add(held);
  }
}
