import type { Concern } from '../config/schema.ts';
import type { ObjectKey } from '../loop/message.ts';
import { type Condition, checkFormat, ITEM_ABSENT, type Item, type Key, LEDGER_FORMAT, type Table } from './table.ts';

/** One concern's unfinished work on one object. It exists until the work is settled, and outlives the object. */
export interface Entry<State = unknown> {
  concern: Concern;
  object: ObjectKey;
  /** New with every write. */
  revision: string;
  createdAt: number;
  /** Of the desired state. `attempts` and `notBefore` hold only while it is unchanged. */
  fingerprint: string;
  attempts: number;
  /** The attempts that were followed by the usual backoff. Waiting for something else does not lengthen it. */
  failures?: number;
  /** Set while a worker has the entry, and still set if that worker died. */
  leasedUntil?: number;
  notBefore?: number;
  /** The message that sleeps until `notBefore`. */
  sleeper?: string;
  lastError?: string;
  /** What the concern must not forget. Never a secret value. */
  state?: State;
}

/** When a worker may next take the entry. */
export const dueAt = (entry: Entry): number => entry.leasedUntil ?? entry.notBefore ?? 0;

function fromItem<State>(item: Item): Entry<State> {
  const { pk: _pk, sk: _sk, v: _v, state, ...fields } = checkFormat(item);
  return { ...fields, state: state === undefined ? undefined : JSON.parse(String(state)) } as unknown as Entry<State>;
}

const atRevision = (value: string): Condition => ({ path: 'revision', is: '=', value });

/** One cluster's entries. */
export class Entries {
  readonly #table: Table;
  readonly #pk: string;

  constructor(table: Table, cluster: string) {
    this.#table = table;
    this.#pk = `${cluster}#work`;
  }

  async get<State>(concern: Concern, uid: string): Promise<Entry<State> | undefined> {
    const item = await this.#table.get(this.#key(concern, uid));
    return item && fromItem(item);
  }

  async list<State>(concern?: Concern): Promise<Entry<State>[]> {
    const items = await this.#table.query(this.#pk, concern && { prefix: `${concern}#` });
    return items.map((item) => fromItem(item));
  }

  /** Writes `entry` if the stored one is still `previous`. Repeating it is safe: it accepts its own revision too. */
  replace(previous: Entry | undefined, entry: Entry): Promise<boolean> {
    const item = {
      ...this.#key(entry.concern, entry.object.uid),
      ...entry,
      object: { ...entry.object },
      v: LEDGER_FORMAT,
      state: JSON.stringify(entry.state),
    };
    const expected = previous ? atRevision(previous.revision) : ITEM_ABSENT;
    return this.#table.put(item, { any: [expected, atRevision(entry.revision)] });
  }

  /** False if someone else has written the entry since. */
  remove(entry: Entry): Promise<boolean> {
    const key = this.#key(entry.concern, entry.object.uid);
    return this.#table.delete(key, { any: [atRevision(entry.revision), ITEM_ABSENT] });
  }

  #key(concern: Concern, uid: string): Key {
    return { pk: this.#pk, sk: `${concern}#${uid}` };
  }
}
