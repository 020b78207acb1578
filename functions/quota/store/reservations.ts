import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { checkFormat, ITEM_ABSENT, type Item, type Key, LEDGER_FORMAT, type Table } from '../../../lib/ledger/table.ts';
import { type ResourceName, shortName } from '../names.ts';
import { formatList, parseList, type ResourceList } from '../resource-list.ts';
import type { LedgerKeys } from './ledger-keys.ts';

/** How long a reservation lasts. The API server gives up on a write after 34 s. */
export const RESERVATION_LIFETIME = MINUTE;
/** DynamoDB's TTL removes a record this long after its deadline. Only a recount gives its room back. */
const TTL_AFTER_DEADLINE = 24 * 60 * MINUTE;

export interface CountedObject {
  resource: ResourceName;
  namespace: string;
  name: string;
}

/** One admitted write, which may or may not land. */
export interface Reservation extends CountedObject {
  uid: string;
  /** For an update, the resourceVersion that it replaces. */
  replaces?: string;
  /** The object's whole usage, once written. */
  usage: ResourceList;
  deadline: number;
}

/**
 * The ledger item under a grant's number. It holds the reservations that the grant paid for, stored as `entries`.
 * A void marker has none: it takes the number so that a late admission cannot record reservations under it.
 */
export interface GrantRecord {
  number: number;
  reservations: ReadonlyMap<string, Reservation>;
  /** Of a void marker: until then, the admission that was granted this number may still try to record it. */
  voidUntil?: number;
}

/** Returns `resource/namespace/name`. One object at most has that key at a time, so writes to it are charged once. */
export const objectKeyOf = ({ resource, namespace, name }: CountedObject): string =>
  `${resource}/${namespace}/${shortName(name)}`;

const PREFIX = 'grant#';

function decode(item: Item): GrantRecord {
  const reservations = Object.entries(checkFormat(item).entries ?? {}).map(([id, text]): [string, Reservation] => {
    const { usage, ...rest } = JSON.parse(String(text));
    return [id, { ...rest, usage: parseList(usage) }];
  });
  const voidUntil = item.voidUntil as number | undefined;
  return { number: Number(item.sk.slice(PREFIX.length)), reservations: new Map(reservations), voidUntil };
}

/** Reads and writes one quota's grant records. */
export class ReservationStore {
  readonly #table: Table;
  readonly #pk: string;

  constructor(table: Table, keys: LedgerKeys) {
    this.#table = table;
    this.#pk = keys.records;
  }

  async list(): Promise<GrantRecord[]> {
    return (await this.#table.query(this.#pk, { prefix: PREFIX })).map(decode);
  }

  /**
   * Records a grant's reservations.
   * Returns false if a recount voided the number first. `writer` lets a repeated put recognise its own result.
   */
  put(number: number, writer: string, reservations: readonly Reservation[]): Promise<boolean> {
    const encoded = reservations.map((each, id) => [id, JSON.stringify({ ...each, usage: formatList(each.usage) })]);
    const deadline = Math.max(...reservations.map((each) => each.deadline));
    const item = { ...this.#item(number, deadline), writer, entries: Object.fromEntries(encoded) };
    return this.#table.put(item, { any: [ITEM_ABSENT, { path: 'writer', is: '=', value: writer }] });
  }

  /** Puts a void marker under the number, and returns it. If a record got there first, returns that instead. */
  async void(number: number, now: number): Promise<GrantRecord | undefined> {
    const marker = this.#marker(number, now);
    const stored = (await this.#table.put(marker, ITEM_ABSENT)) ? marker : await this.#table.get(this.#key(number));
    return stored && decode(stored);
  }

  /** Voids the caller's own grant, whether its record has landed or is still on its way. */
  async cancel(number: number, now: number): Promise<void> {
    await this.#table.put(this.#marker(number, now));
  }

  async removeReservations(number: number, ids: readonly string[]): Promise<void> {
    const changes = ids.map((id) => ({ path: ['entries', id], remove: true as const }));
    await this.#table.update(this.#key(number), changes, { path: 'entries', is: 'present' });
  }

  async remove(number: number): Promise<void> {
    await this.#table.delete(this.#key(number));
  }

  /** A deleted object never comes back, so no write to it can land any more. Returns false if it had no reservation. */
  async releaseDeleted(uid: string): Promise<boolean> {
    const removals = (await this.list()).flatMap(({ number, reservations }) => {
      const ids = [...reservations].flatMap(([id, reservation]) => (reservation.uid === uid ? [id] : []));
      return ids.length > 0 ? [this.removeReservations(number, ids)] : [];
    });
    return (await Promise.all(removals)).length > 0;
  }

  #key(number: number): Key {
    return { pk: this.#pk, sk: PREFIX + String(number).padStart(16, '0') };
  }

  #marker(number: number, now: number): Item {
    const voidUntil = now + RESERVATION_LIFETIME;
    return { ...this.#item(number, voidUntil), voidUntil };
  }

  #item(number: number, deadline: number): Item {
    return { ...this.#key(number), v: LEDGER_FORMAT, ttl: Math.ceil((deadline + TTL_AFTER_DEADLINE) / SECOND) };
  }
}
