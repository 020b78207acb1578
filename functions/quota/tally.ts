import { type Amounts, largest, limitedBy, NOTHING, sum } from './amounts.ts';
import type { Resolved } from './lookup.ts';
import { type GrantRecord, placeOf, type Reservation, type Subject } from './records.ts';

export interface Listed extends Subject {
  uid: string;
  resourceVersion: string;
  /** Nothing, if it is outside the quota's scopes. */
  usage: Amounts | undefined;
}

export interface Evidence {
  quota: Pick<Resolved, 'hard' | 'namespaces' | 'resources'>;
  /** The time, and the last grant's number, before the list began. */
  began: { at: number; seq: number };
  objects: readonly Listed[];
  records: readonly GrantRecord[];
}

export interface Tally {
  /** Of the listed objects. */
  observed: Amounts;
  observedByNamespace: ReadonlyMap<string, Amounts>;
  /** The true usage. */
  counted: Amounts;
  /** What each place may come to hold, for which a request need not pay again. */
  held: ReadonlyMap<string, Amounts>;
  /** Records to remove, and entries to remove from the other records, once the tally is committed. */
  finished: number[];
  spent: { number: number; ids: string[] }[];
}

/** A listed object and the writes that may still replace it cost, together, the largest of them. */
export function tally({ quota, began, objects, records }: Evidence): Tally {
  const listed = new Map(objects.map((object) => [object.uid, object]));
  const namespaces = new Set(quota.namespaces);
  const covers = (entry: Reservation): boolean =>
    namespaces.has(entry.namespace) && quota.resources.includes(entry.resource);

  const isSpent = (entry: Reservation, number: number): boolean => {
    if (entry.deadline < began.at) return true;
    if (entry.replaces === undefined) return listed.has(entry.uid);
    // An update lands on one version only. If it was granted before the list began, any other version is a later one.
    return number <= began.seq && covers(entry) && listed.get(entry.uid)?.resourceVersion !== entry.replaces;
  };

  const held = new Map(objects.map((object) => [placeOf(object), limitedBy(quota.hard, object.usage ?? NOTHING)]));
  const observedByNamespace = new Map(
    Map.groupBy(objects, ({ namespace }) => namespace)
      .entries()
      .map(([namespace, own]) => [namespace, sum(own.map((object) => held.get(placeOf(object))))]),
  );

  const costs = new Map(held);
  const hold = (entry: Reservation): void => {
    const place = placeOf(entry);
    // An update paid only for its rise over one version. Over any other, its usage has not been paid for.
    const paidFor = entry.replaces === undefined || entry.replaces === listed.get(entry.uid)?.resourceVersion;
    for (const usages of paidFor ? [costs, held] : [costs]) {
      usages.set(place, largest([usages.get(place), limitedBy(quota.hard, entry.usage)]));
    }
  };

  const finished: Tally['finished'] = [];
  const spent: Tally['spent'] = [];
  for (const { number, entries, voidUntil = 0 } of records) {
    const ids = [...entries].flatMap(([id, entry]) => (isSpent(entry, number) ? [id] : []));
    for (const entry of entries.values().filter((each) => covers(each) && !isSpent(each, number))) hold(entry);
    if (ids.length === entries.size && voidUntil < began.at) finished.push(number);
    else if (ids.length > 0) spent.push({ number, ids });
  }
  const observed = sum(observedByNamespace.values());
  return { observed, observedByNamespace, counted: sum(costs.values()), held, finished, spent };
}
