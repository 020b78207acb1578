import { listNames } from '../../lib/kube/events.ts';
import { isTerminating } from '../../lib/kube/objects.ts';
import { guardedClasses, type Inventory, type Item, ownedItems } from './inventory.ts';
import { isClass } from './kinds.ts';
import { lastApplied } from './plan.ts';
import { type Remark, refKey } from './resource.ts';
import { listUsers } from './users.ts';
import { usersOf, usersOfSecret } from './uses.ts';
import type { Visit } from './visit.ts';

export const isSecret = ({ ref }: Item): boolean => ref.kind === 'Secret';

export async function remove(visit: Visit, items: Item[]): Promise<void> {
  for (const { resource, object } of items.filter((item) => !isTerminating(item.object))) {
    await visit.deadline();
    await visit.context.kube.delete(resource, object);
  }
}

/** Removes what the provider no longer names, but for Secrets that are still needed. */
export async function withdraw(
  visit: Visit,
  inventory: Inventory,
  named: Set<string>,
): Promise<{ retained: Remark[]; guardedClasses: string[] }> {
  const owned = ownedItems(visit, inventory);
  const unnamed = owned.filter(({ ref }) => !named.has(refKey(ref)));
  const withdrawn = unnamed.filter(({ object }) => lastApplied(object));
  const retained: Remark[] = unnamed
    .filter((item) => !withdrawn.includes(item))
    .map(({ ref }) => ({ ...ref, reason: 'Adopted', message: 'it was adopted, and the provider has never sent it' }));

  const guarded = guardedClasses(visit, inventory);
  const current = owned
    .filter((item) => isClass(item.ref.kind) && !withdrawn.includes(item))
    .map(({ ref }) => refKey(ref));
  if (withdrawn.length === 0 && guarded.length === current.length) return { retained, guardedClasses: guarded };

  // Classes go before the users are listed, so that no user can appear unseen.
  await remove(
    visit,
    withdrawn.filter((item) => !isSecret(item)),
  );
  const users = await listUsers(visit.context, guarded);
  for (const item of withdrawn.filter(isSecret)) {
    const names = usersOfSecret(users, refKey(item.ref), guarded).map(({ name }) => name);
    if (names.length === 0) await remove(visit, [item]);
    else retained.push({ ...item.ref, reason: 'InUse', message: `it is withdrawn, but used by ${listNames(names)}` });
  }
  return {
    retained,
    guardedClasses: guarded.filter((key) => current.includes(key) || usersOf(users, [key]).length > 0),
  };
}
