import type { ObjectKey } from '../lib/loop/message.ts';
import type { Seen } from '../lib/loop/trigger.ts';

interface Kept {
  uid: string;
  view: unknown;
  /** The number of the last list that had begun when it was seen. */
  list: number;
}

/** One trigger's views. There may be a hundred thousand, so keys are put together only when asked for. */
export class Views {
  readonly #kind: string;
  readonly #namespaces = new Map<string, Map<string, Kept>>();
  #list = 0;

  constructor(kind: string) {
    this.#kind = kind;
  }

  find(namespace: string, name: string): Seen<unknown> | undefined {
    const kept = this.#namespaces.get(namespace)?.get(name);
    return kept && this.#seen(namespace, name, kept);
  }

  /** No view forgets the object. */
  set({ namespace, name, uid }: ObjectKey, view: unknown): void {
    const names = this.#namespaces.get(namespace) ?? new Map<string, Kept>();
    if (view === undefined) names.delete(name);
    else names.set(name, { uid, view, list: this.#list });
    if (names.size > 0) this.#namespaces.set(namespace, names);
    else this.#namespaces.delete(namespace);
  }

  all(namespace?: string): Iterable<Seen<unknown>> {
    return this.#where(namespace === undefined ? this.#namespaces.keys() : [namespace], () => true);
  }

  beginList(): void {
    this.#list++;
  }

  /** Those that have not been set since `beginList`. */
  unlisted(): Seen<unknown>[] {
    return [...this.#where(this.#namespaces.keys(), ({ list }) => list < this.#list)];
  }

  *#where(namespaces: Iterable<string>, wanted: (kept: Kept) => boolean): Generator<Seen<unknown>> {
    for (const namespace of namespaces) {
      for (const [name, kept] of this.#namespaces.get(namespace) ?? []) {
        if (wanted(kept)) yield this.#seen(namespace, name, kept);
      }
    }
  }

  #seen(namespace: string, name: string, { uid, view }: Kept): Seen<unknown> {
    return { key: { kind: this.#kind, namespace, name, uid }, view };
  }
}
