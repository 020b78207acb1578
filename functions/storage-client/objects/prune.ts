import { isTerminating } from '../../../lib/kube/objects.ts';
import { listNames } from '../../../lib/list-names.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import type { ObjectStatus } from '../resource.ts';
import type { ClientScope } from '../scope.ts';
import { lastApplied } from './decide.ts';
import { dependentsOf, dependentsOfSecret } from './dependents.ts';
import { guardedClasses, type Inventory, type Item, ownedItems } from './inventory.ts';
import { isClass } from './kinds.ts';
import { listDependents } from './list-dependents.ts';

export const isSecret = ({ ref }: Item): boolean => ref.kind === 'Secret';
export const isNotSecret = (item: Item): boolean => !isSecret(item);

export async function deleteItems(scope: ClientScope, items: Item[]): Promise<void> {
  for (const { resource, object } of items.filter((item) => !isTerminating(item.object))) {
    await scope.lease.renewedDeadline();
    await scope.kube.delete(resource, object);
  }
}

/** Deletes the objects that the provider no longer sends, except Secrets that are still in use. */
export async function prune(
  scope: ClientScope,
  inventory: Inventory,
  named: Set<string>,
): Promise<{ retained: ObjectStatus[]; guardedClasses: string[] }> {
  const owned = ownedItems(scope, inventory);
  const unnamed = owned.filter(({ ref }) => !named.has(describeKey(ref)));
  const withdrawn = unnamed.filter(({ object }) => lastApplied(object));
  const retained: ObjectStatus[] = unnamed
    .filter((item) => !withdrawn.includes(item))
    .map(({ ref }) => ({ ...ref, reason: 'Adopted', message: 'it was adopted, and the provider has never sent it' }));

  const guarded = guardedClasses(scope, inventory);
  const current = owned
    .filter((item) => isClass(item.ref.kind) && !withdrawn.includes(item))
    .map(({ ref }) => describeKey(ref));
  if (withdrawn.length === 0 && guarded.length === current.length) return { retained, guardedClasses: guarded };

  // The classes are deleted before the dependents are listed, so that no new dependent can appear after the list.
  await deleteItems(scope, withdrawn.filter(isNotSecret));
  const dependents = await listDependents(scope, guarded);
  for (const item of withdrawn.filter(isSecret)) {
    const names = dependentsOfSecret(dependents, describeKey(item.ref), guarded).map(({ name }) => name);
    if (names.length === 0) await deleteItems(scope, [item]);
    else retained.push({ ...item.ref, reason: 'InUse', message: `it is withdrawn, but used by ${listNames(names)}` });
  }
  return {
    retained,
    guardedClasses: guarded.filter((key) => current.includes(key) || dependentsOf(dependents, [key]).length > 0),
  };
}
