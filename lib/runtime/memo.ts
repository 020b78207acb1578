/** Values that are made on first use, and then kept. */
export class Memo {
  readonly #values = new Map<unknown, unknown>();

  /** Returns the value under `key`, which `create` makes on first use. A key must always be used with one type. */
  get<T>(key: unknown, create: () => T): T {
    if (!this.#values.has(key)) this.#values.set(key, create());
    return this.#values.get(key) as T;
  }
}

/** Returns a function that calls `create` on first use, and then keeps its result. */
export function lazy<T>(create: () => T): () => T {
  const memo = new Memo();
  return () => memo.get(create, create);
}
