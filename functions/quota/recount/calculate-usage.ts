import type { ResolvedQuota } from '../lookup.ts';
import { add, mask, max, type ResourceList } from '../resource-list.ts';
import { type CountedObject, type GrantRecord, objectKeyOf, type Reservation } from '../store/reservations.ts';

export interface ListedObject extends CountedObject {
  uid: string;
  resourceVersion: string;
  /** Under the quota's names. Many objects may share one list. */
  usage: ResourceList;
}

interface UsageInputs {
  quota: Pick<ResolvedQuota, 'hard' | 'namespaces' | 'resources'>;
  /** The time, and the last grant's number, before the list began. */
  beforeList: { at: number; seq: number };
  objects: readonly ListedObject[];
  records: readonly GrantRecord[];
  /** The namespaces that were not listed, with what their last list showed. */
  carried?: ReadonlyMap<string, { observed: ResourceList }>;
}

export interface CalculatedUsage {
  /** Of the listed objects. */
  observed: ResourceList;
  observedByNamespace: ReadonlyMap<string, ResourceList>;
  /** The true usage: the listed objects, and the reserved writes that may still land. */
  counted: ResourceList;
  /** The usage that has been paid for under each object key. A request for that key need not pay for it again. */
  paidByObject: ReadonlyMap<string, ResourceList>;
  /** The numbers of the records that have nothing left to count. They are removed once this usage is committed. */
  finished: number[];
  /** The spent reservations of the other records, which are removed then too. */
  spent: { number: number; ids: string[] }[];
}

/**
 * Adds up a quota's true usage, and finds the reservations that are spent: those whose write has landed or never will.
 * A listed object and the writes that may still replace it cost, together, as much as the largest of them.
 */
export function calculateUsage({
  quota,
  beforeList,
  objects,
  records,
  carried = new Map(),
}: UsageInputs): CalculatedUsage {
  const listed = new Map(objects.map((object) => [object.uid, object]));
  const namespaces = new Set(quota.namespaces);
  const covers = (reservation: Reservation): boolean =>
    namespaces.has(reservation.namespace) && quota.resources.includes(reservation.resource);

  const isSpent = (reservation: Reservation, number: number): boolean => {
    if (carried.has(reservation.namespace)) return false;
    if (reservation.deadline < beforeList.at) return true;
    if (reservation.replaces === undefined) return listed.has(reservation.uid);
    // An update lands on one version only. If it was granted before the list began, any other version is a later one.
    return (
      number <= beforeList.seq &&
      covers(reservation) &&
      listed.get(reservation.uid)?.resourceVersion !== reservation.replaces
    );
  };

  const paidByObject = new Map(objects.map((object) => [objectKeyOf(object), object.usage]));
  const observedByNamespace = new Map(
    Map.groupBy(objects, ({ namespace }) => namespace)
      .entries()
      .map(([namespace, own]) => [namespace, add(own.map(({ usage }) => usage))]),
  );
  for (const [namespace, { observed }] of carried) observedByNamespace.set(namespace, observed);

  // Every unspent reservation is counted. `paidByObject` takes only those whose whole usage a grant has paid for.
  const countedByObject = new Map(paidByObject);
  const countReservation = (reservation: Reservation): void => {
    const objectKey = objectKeyOf(reservation);
    // An update paid only for its rise over one version. Over any other, its usage has not been paid for.
    const paidFor =
      reservation.replaces === undefined || reservation.replaces === listed.get(reservation.uid)?.resourceVersion;
    for (const usages of paidFor ? [countedByObject, paidByObject] : [countedByObject]) {
      usages.set(objectKey, max([usages.get(objectKey), mask(quota.hard, reservation.usage)]));
    }
  };

  const finished: number[] = [];
  const spent: CalculatedUsage['spent'] = [];
  for (const { number, reservations, voidUntil = 0 } of records) {
    const ids = [...reservations].flatMap(([id, reservation]) => (isSpent(reservation, number) ? [id] : []));
    for (const reservation of reservations.values().filter((each) => covers(each) && !isSpent(each, number)))
      countReservation(reservation);
    if (ids.length === reservations.size && voidUntil < beforeList.at) finished.push(number);
    else if (ids.length > 0) spent.push({ number, ids });
  }
  const observed = add(observedByNamespace.values());
  const counted = add([...countedByObject.values(), ...carried.values().map((usage) => usage.observed)]);
  return { observed, observedByNamespace, counted, paidByObject, finished, spent };
}
