import { isDeepStrictEqual } from 'node:util';
import type { ObjectKey } from '../../lib/runtime/request.ts';
import type { StoreItem, Watch } from '../../lib/runtime/watch.ts';

const MAX_REMEMBERED = 256;

/** Lets equal JSON values share one copy, which nobody may change. It remembers only the recent ones. */
export class Interner {
  readonly #recent = new Map<string, unknown>();

  intern(value: unknown): unknown {
    if (typeof value !== 'object') return value;
    const text = JSON.stringify(value);
    const known = this.#recent.get(text);
    // JSON omits undefined fields, which the dispatcher's comparison does see, so the values are compared too.
    if (isDeepStrictEqual(known, value)) return known;
    if (this.#recent.size >= MAX_REMEMBERED) this.#recent.clear();
    // An array that was pushed to has spare capacity, and its copy has none.
    const compact = Array.isArray(value) ? value.slice() : value;
    this.#recent.set(text, compact);
    return compact;
  }
}

/** Sets of values by key. Most keys have one value, and that is kept without a Set, which would be several times its size. */
class MultiMap<Value extends object> {
  readonly #values = new Map<string, Value | Set<Value>>();

  get(key: string): Iterable<Value> {
    const found = this.#values.get(key);
    if (found instanceof Set) return found;
    return found ? [found] : [];
  }

  add(key: string, value: Value): void {
    const found = this.#values.get(key);
    if (found instanceof Set) found.add(value);
    else this.#values.set(key, found ? new Set([found, value]) : value);
  }

  delete(key: string, value: Value): void {
    const found = this.#values.get(key);
    if (found instanceof Set) found.delete(value);
    if (found === value || (found instanceof Set && found.size === 0)) this.#values.delete(key);
  }
}

interface Stored {
  namespace: string;
  name: string;
  uid: string;
  projection: unknown;
  /** The number of the last list that had begun when it was stored. */
  list: number;
}

/** One watch's projections. There may be a hundred thousand, so keys are put together only when asked for. */
export class Projections {
  /** The version up to which every change has been stored. Undefined during a list. */
  resourceVersion: string | undefined;
  /** The version of the last list. An object that came and went before it may have been missed. */
  listedAt: string | undefined;
  readonly #kind: string;
  readonly #namespaces = new Map<string, Map<string, Stored>>();
  /** Only for a watch whose projections are an index's keys. */
  readonly #byKey: MultiMap<Stored> | undefined;
  /** Many objects have the same projection, such as the name of their class. */
  readonly #interner = new Interner();
  #list = 0;

  constructor({ resource, index }: Watch) {
    this.#kind = resource.kind;
    this.#byKey = index ? new MultiMap() : undefined;
  }

  find(namespace: string, name: string): StoreItem<unknown> | undefined {
    const stored = this.#namespaces.get(namespace)?.get(name);
    return stored && this.#item(stored);
  }

  /** An undefined projection removes the object. */
  set({ namespace, name, uid }: ObjectKey, projection: unknown): void {
    const names = this.#namespaces.get(namespace) ?? new Map<string, Stored>();
    const compact = this.#interner.intern(projection);
    // Reuse one string per namespace, since every parsed object has its own copy.
    const shared = names.values().next().value?.namespace ?? namespace;
    const stored =
      compact === undefined ? undefined : { namespace: shared, name, uid, projection: compact, list: this.#list };
    this.#reindex(names.get(name), stored);
    if (stored) names.set(name, stored);
    else names.delete(name);
    if (names.size > 0) this.#namespaces.set(namespace, names);
    else this.#namespaces.delete(namespace);
  }

  all(namespace?: string): Iterable<StoreItem<unknown>> {
    return this.#where(namespace === undefined ? this.#namespaces.keys() : [namespace], () => true);
  }

  *indexed(key: string): Generator<ObjectKey> {
    for (const stored of this.#byKey?.get(key) ?? []) yield this.#item(stored).key;
  }

  beginList(): void {
    this.#list++;
    this.resourceVersion = undefined;
    this.listedAt = undefined;
  }

  /** Those that have not been set since `beginList`. */
  unlisted(): StoreItem<unknown>[] {
    return [...this.#where(this.#namespaces.keys(), ({ list }) => list < this.#list)];
  }

  #reindex(before: Stored | undefined, after: Stored | undefined): void {
    if (!this.#byKey) return;
    if (before) for (const key of before.projection as string[]) this.#byKey.delete(key, before);
    if (after) for (const key of after.projection as string[]) this.#byKey.add(key, after);
  }

  *#where(namespaces: Iterable<string>, wanted: (stored: Stored) => boolean): Generator<StoreItem<unknown>> {
    for (const namespace of namespaces) {
      for (const stored of this.#namespaces.get(namespace)?.values() ?? []) {
        if (wanted(stored)) yield this.#item(stored);
      }
    }
  }

  #item({ namespace, name, uid, projection }: Stored): StoreItem<unknown> {
    return { key: { kind: this.#kind, namespace, name, uid }, projection };
  }
}
