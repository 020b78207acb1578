/** A number beyond 2^53 is read back as a bigint, any other as a number. `undefined` fields are left out. */
export type Value = string | number | bigint | boolean | undefined | Value[] | { [name: string]: Value };

export type Key = { pk: string; sk: string };
export type Item = Key & { [name: string]: Value };

/** An attribute's name, or the names that lead into nested maps. A name is never parsed, so it may hold any text. */
export type Path = string | string[];

export type Condition =
  | { path: Path; is: 'present' | 'absent' }
  | { path: Path; is: '=' | '<' | '<=' | '>' | '>='; value: string | number | bigint | boolean }
  | { all: Condition[] }
  | { any: Condition[] };

export type Change =
  | { path: Path; set: Value }
  /** A missing number counts as zero. The map that holds it must exist. */
  | { path: Path; add: number | bigint }
  | { path: Path; remove: true };

/**
 * The ledger's table: strongly consistent reads and single-item conditional writes. A write that throws may have been
 * applied. So may one that reports a failed condition, since a client's retry can conflict with its own first try. So
 * every write must be safe to repeat, or recognise its own result.
 */
export interface Table {
  get(key: Key): Promise<Item | undefined>;
  /** In order of `sk`. */
  query(pk: string, range?: { prefix: string } | { from: string; to: string }): Promise<Item[]>;
  /** False when the condition failed. */
  put(item: Item, condition?: Condition): Promise<boolean>;
  /** Returns the item as changed, or undefined when the condition failed. */
  update(key: Key, changes: Change[], condition?: Condition): Promise<Item | undefined>;
  delete(key: Key, condition?: Condition): Promise<boolean>;
}

export const ITEM_ABSENT: Condition = { path: 'pk', is: 'absent' };

export const atRevision = (value: string): Condition => ({ path: 'revision', is: '=', value });

/**
 * The condition for putting revision `next` in the place of `previous`, or of no item. It accepts the new revision too,
 * so a write that the AWS SDK repeats does not fail against itself.
 */
export const replacing = (previous: string | undefined, next: string): Condition => ({
  any: [previous === undefined ? ITEM_ABSENT : atRevision(previous), atRevision(next)],
});

export const LEDGER_FORMAT = 1;

/** Refuses an item that a later release wrote, which this one could only misread. */
export function checkFormat(item: Item): Item {
  if (item.v !== LEDGER_FORMAT) {
    throw new Error(`ledger item ${item.pk} ${item.sk} has format ${item.v}; this release reads ${LEDGER_FORMAT}`);
  }
  return item;
}
