import { errorMessage } from '../errors.ts';
import { type Entry, type EntryOwner, entryFromItem, entryToAttributes } from './entry.ts';
import { atRevision, ITEM_ABSENT, type Item, type Key, replacing, type Table } from './table.ts';

/** An item that is damaged, or that a later release wrote. It may be the only record of a volume. */
export interface UnreadableItem {
  key: Key;
  reason: string;
  /** The item's state as it is stored. */
  text: string;
}

export interface Listing<State> {
  entries: Entry<State>[];
  unreadable: UnreadableItem[];
}

function ownerOf<State>(item: Item, owners: readonly EntryOwner<State>[]): EntryOwner<State> {
  const owner = owners.find(({ name }) => item.sk.startsWith(`${name}#`));
  if (!owner) throw new Error('it belongs to a controller that this release does not have');
  return owner;
}

/** One cluster's ledger entries. An entry's state is checked against its owner's schema whenever it is read. */
export class Entries {
  readonly #table: Table;
  readonly #pk: string;

  constructor(table: Table, cluster: string) {
    this.#table = table;
    this.#pk = `${cluster}#work`;
  }

  async get<State>(owner: EntryOwner<State>, uid: string): Promise<Entry<State> | undefined> {
    const item = await this.#table.get(this.#keyOf(owner.name, uid));
    return item && entryFromItem(item, owner);
  }

  /** Throws if one of the owner's entries cannot be read, since a caller may act on an entry's absence. */
  async list<State>(owner: EntryOwner<State>): Promise<Entry<State>[]> {
    const items = await this.#table.query(this.#pk, { prefix: `${owner.name}#` });
    return items.map((item) => entryFromItem(item, owner));
  }

  /** Returns the entries of `owners`. Every other item of the cluster is returned apart, as unreadable. */
  async listAll<State>(owners: readonly EntryOwner<State>[]): Promise<Listing<State>> {
    const listing: Listing<State> = { entries: [], unreadable: [] };
    for (const item of await this.#table.query(this.#pk)) {
      try {
        listing.entries.push(entryFromItem(item, ownerOf(item, owners)));
      } catch (error) {
        const key = { pk: item.pk, sk: item.sk };
        listing.unreadable.push({ key, reason: errorMessage(error), text: String(item.state ?? '') });
      }
    }
    return listing;
  }

  /** Writes `entry` if the stored one is still `previous`, and returns whether it did. */
  replace<State>(owner: EntryOwner<State>, previous: Entry | undefined, entry: Entry<State>): Promise<boolean> {
    const item = { ...this.#keyOf(owner.name, entry.object.uid), ...entryToAttributes(entry, owner) };
    return this.#table.put(item, replacing(previous?.revision, entry.revision));
  }

  /** Returns false if someone else has written the entry since it was read. */
  remove({ controller, object, revision }: Entry): Promise<boolean> {
    return this.#table.delete(this.#keyOf(controller, object.uid), { any: [atRevision(revision), ITEM_ABSENT] });
  }

  #keyOf(controller: string, uid: string): Key {
    return { pk: this.#pk, sk: `${controller}#${uid}` };
  }
}
