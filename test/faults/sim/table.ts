import type { Change, Condition, Item, Key } from '../../../lib/ledger/table.ts';

const isMap = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);
const kindOf = (value) => (typeof value === 'bigint' ? 'number' : typeof value);

/** A copy, as DynamoDB's client would read it back. */
function copy(value) {
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (Array.isArray(value)) return value.filter((part) => part !== undefined).map(copy);
  if (!isMap(value)) return value;
  const map = {};
  for (const name in value) if (value[name] !== undefined) map[name] = copy(value[name]);
  return map;
}

const read = (item, path) =>
  [path].flat().reduce((value, name) => (isMap(value) && Object.hasOwn(value, name) ? value[name] : undefined), item);

const COMPARISONS = {
  '=': (a, b) => a <= b && a >= b,
  '<': (a, b) => a < b,
  '<=': (a, b) => a <= b,
  '>': (a, b) => a > b,
  '>=': (a, b) => a >= b,
};

function holds(item, condition?: Condition): boolean {
  if (!condition) return true;
  if ('all' in condition) return condition.all.every((part) => holds(item, part));
  if ('any' in condition) return condition.any.some((part) => holds(item, part));
  const value = read(item, condition.path);
  if (!('value' in condition)) return (value !== undefined) === (condition.is === 'present');
  return kindOf(value) === kindOf(condition.value) && COMPARISONS[condition.is](value, condition.value);
}

function apply(item, change: Change) {
  const path = [change.path].flat();
  const parent = read(item, path.slice(0, -1));
  if (!isMap(parent)) throw new Error('The document path provided in the update expression is invalid for update');
  if ('remove' in change) delete parent[path.at(-1)];
  else parent[path.at(-1)] = 'set' in change ? change.set : BigInt(read(item, path) ?? 0) + BigInt(change.add);
}

/** The ledger's `Table`, in memory and synchronous. */
export class MemoryTable {
  /** Each is called with every item that is written. */
  watchers = [];
  #partitions = new Map<string, Map<string, Item>>();

  /** The stored items themselves, for checks that only read. */
  peek(pk: string): Item[] {
    return [...this.#partition(pk).values()];
  }

  all(): Item[] {
    return [...this.#partitions.keys()].flatMap((pk) => this.peek(pk));
  }

  /** Returns the function that takes the table back to this moment. */
  backUp() {
    const items = this.all();
    return () => {
      this.#partitions.clear();
      for (const item of items) this.#partition(item.pk).set(item.sk, item);
    };
  }

  get({ pk, sk }: Key) {
    return copy(this.#partition(pk).get(sk));
  }

  query(pk: string, range?) {
    const inRange = ({ sk }) => ('prefix' in range ? sk.startsWith(range.prefix) : sk >= range.from && sk <= range.to);
    if (range?.from > range?.to)
      throw new Error('The BETWEEN operator requires upper bound to be at least lower bound');
    const items = range ? this.peek(pk).filter(inRange) : this.peek(pk);
    return copy(items.sort((a, b) => (a.sk < b.sk ? -1 : 1)));
  }

  put(item: Item, condition?: Condition) {
    const partition = this.#partition(item.pk);
    if (!holds(partition.get(item.sk), condition)) return false;
    partition.set(item.sk, copy(item));
    for (const watch of this.watchers) watch(item);
    return true;
  }

  update({ pk, sk }: Key, changes: Change[], condition?: Condition) {
    const stored = this.get({ pk, sk });
    if (!holds(stored, condition)) return undefined;
    const item = stored ?? { pk, sk };
    for (const change of changes) apply(item, change);
    this.put(item);
    return copy(item);
  }

  delete({ pk, sk }: Key, condition?: Condition) {
    if (!holds(this.#partition(pk).get(sk), condition)) return false;
    this.#partition(pk).delete(sk);
    return true;
  }

  #partition(pk: string) {
    if (!this.#partitions.has(pk)) this.#partitions.set(pk, new Map());
    return this.#partitions.get(pk);
  }
}
