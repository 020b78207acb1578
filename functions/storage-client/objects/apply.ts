import { attributesClassesOf } from '../../../lib/kube/claims.ts';
import { ignoreAlreadyExists, KubeError } from '../../../lib/kube/errors.ts';
import { type Draft, isTerminating, type KubeObject } from '../../../lib/kube/objects.ts';
import { attributesClasses, claims, namespaces, type Resource } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import { LeaseLostError } from '../../../lib/runtime/lease.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import type { DesiredObject } from '../provider/desired.ts';
import type { Cause, ObjectRef, ObjectStatus } from '../resource.ts';
import { type ClientScope, withinLease } from '../scope.ts';
import {
  describeOwner,
  draftOf,
  isFromEarlierClient,
  isImmutableChange,
  lastApplied,
  owns,
  patchFor,
} from './decide.ts';
import { dependentsOf, dependentsOfSecret } from './dependents.ts';
import { guardedClasses, type Inventory, type Item, itemOf, ownedItems, ownersFor } from './inventory.ts';
import { isClass } from './kinds.ts';
import { listDependents } from './list-dependents.ts';

const TERMINATING: Cause = { reason: 'Terminating', message: 'its predecessor is still being deleted' };

/**
 * The namespace is added as an owner in a second write. So if the create lands after the client is gone, the object has
 * no live owner and is garbage-collected.
 */
async function create(scope: ClientScope, resource: Resource, draft: Draft<KubeObject>): Promise<KubeObject> {
  const { kube } = scope;
  const { ownerReferences = [] } = draft.metadata;
  const first = ownerReferences.filter(({ kind }) => kind !== namespaces.kind);
  const metadata = { ...draft.metadata, ownerReferences: first };
  const created = await kube.create(resource, { ...draft, metadata }, await withinLease(scope));
  if (first.length === ownerReferences.length) return created;
  return kube.patch(resource, created, { metadata: { ownerReferences } }, await withinLease(scope));
}

/** Claims count too: one that is Pending or waits to be modified keeps the class's protection finalizer in place. */
async function attributesClassDependents(scope: ClientScope, ref: ObjectRef): Promise<string[]> {
  const wanting = (await scope.kube.list(claims)).filter((claim) => attributesClassesOf(claim).includes(ref.name));
  return [
    ...dependentsOf(await listDependents(scope, []), [describeKey(ref)]).map(({ name }) => name),
    ...wanting.map(({ metadata }) => `${claims.kind} ${metadata.namespace}/${metadata.name}`),
  ];
}

/** Deletes an object and creates it again, to change a field that is immutable. */
async function replace(scope: ClientScope, item: Item, draft: Draft<KubeObject>): Promise<KubeObject | Cause> {
  const { ref, resource, object } = item;
  const { kube } = scope;
  // A dry run validates before it finds the name taken, so the old object is deleted only if the new one is valid.
  await kube.create(resource, draft, { dryRun: true }).catch(ignoreAlreadyExists);
  if (ref.kind === attributesClasses.kind) {
    // Its protection finalizer would leave it terminating, and so unusable, for as long as it has dependents.
    const dependents = await attributesClassDependents(scope, ref);
    if (dependents.length > 0)
      return { reason: 'InUse', message: `it cannot change while used by ${listNames(dependents)}` };
  }
  await scope.lease.renewedDeadline();
  await kube.delete(resource, object);
  const replacement = await create(scope, resource, draft).catch(ignoreAlreadyExists);
  const message = `Replaced ${describeKey(ref)}, because a field changed that cannot be updated`;
  await scope.recorder.normal('Replaced', message);
  return replacement ?? TERMINATING;
}

async function createOrUpdate(
  scope: ClientScope,
  wanted: DesiredObject,
  resource: Resource,
  item?: Item,
): Promise<KubeObject | Cause> {
  const client = scope.status.object;
  if (item && !owns(client, item.object) && !isFromEarlierClient(client, item.object)) {
    return { reason: 'NotOwned', message: describeOwner(item.object) };
  }
  if (item && isTerminating(item.object)) return TERMINATING;
  const draft = draftOf(wanted, client, await ownersFor(scope, wanted.ref, item?.object), item?.object);
  if (!item) return create(scope, resource, draft);
  const patch = patchFor(item.object, draft);
  if (!patch) return item.object;
  return scope.kube.patch(resource, item.object, patch, await withinLease(scope)).catch((error) => {
    if (!isImmutableChange(error)) throw error;
    return replace(scope, item, draft);
  });
}

/** The API server and its webhooks may quote what they refuse, so for a Secret only field names are reported. */
function describeRefusal(scope: ClientScope, { kind, namespace }: ObjectRef, error: unknown): string {
  if (kind !== 'Secret' || !(error instanceof KubeError)) return scope.redactor.quote(error);
  if (error.code === 404) return `it or its namespace ${namespace} does not exist`;
  const fields = (error.status.details?.causes ?? []).flatMap(({ field }) => field ?? []);
  const about = fields.length > 0 ? ` about ${scope.redactor.quote(listNames(fields))}` : '';
  return `the API server answered ${error.code} ${error.status.reason ?? ''}`.trim() + about;
}

/** Applies one of the provider's objects, or returns why it did not. `inventory` is kept up to date. */
export async function applyObject(
  scope: ClientScope,
  inventory: Inventory,
  wanted: DesiredObject,
): Promise<Cause | undefined> {
  const key = describeKey(wanted.ref);
  const resource = inventory.resources.get(wanted.ref.kind);
  const unlisted = inventory.unlisted.get(wanted.ref.kind);
  if (unlisted) return { reason: 'Failed', message: scope.redactor.quote(unlisted) };
  if (!resource) return { reason: 'KindNotInstalled', message: `the cluster does not serve ${wanted.ref.kind}` };
  try {
    const result = await createOrUpdate(scope, wanted, resource, inventory.items.get(key));
    if (!('metadata' in result)) return result;
    inventory.items.set(key, itemOf(resource, result));
    return undefined;
  } catch (error) {
    if (error instanceof LeaseLostError) throw error;
    return { reason: 'Failed', message: describeRefusal(scope, wanted.ref, error) };
  }
}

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
  const isNeeded = (key: string): boolean => current.includes(key) || dependentsOf(dependents, [key]).length > 0;
  return { retained, guardedClasses: guarded.filter(isNeeded) };
}
