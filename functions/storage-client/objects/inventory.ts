import { errorMessage } from '../../../lib/errors.ts';
import type { Kube, ListOptions } from '../../../lib/kube/client.ts';
import { isForbidden } from '../../../lib/kube/errors.ts';
import type { KubeObject } from '../../../lib/kube/objects.ts';
import { namespaces, type Resource, resource } from '../../../lib/kube/resources.ts';
import { howToAllow } from '../../../lib/kube/secrets.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import { secretValues } from '../provider/desired.ts';
import { ConditionError, type ObjectRef } from '../resource.ts';
import type { ClientScope } from '../scope.ts';
import { type Owner, ownerReferences, owns } from './decide.ts';
import { allowedKinds, isClass, type Kind } from './kinds.ts';

export interface Item {
  ref: ObjectRef;
  resource: Resource;
  object: KubeObject;
}

/** The cluster's objects of the allow-listed kinds, whoever owns them. */
export interface Inventory {
  /** By kind. A kind that the cluster does not serve is missing. */
  resources: Map<string, Resource>;
  /** By `describeKey`. */
  items: Map<string, Item>;
  /** The kinds whose list failed, as it does while a conversion webhook is down. Nothing is known of their objects. */
  unlisted: Map<string, Error>;
}

export function itemOf(source: Resource, object: KubeObject): Item {
  const { namespace, name } = object.metadata;
  return { ref: { kind: source.kind, ...(namespace && { namespace }), name }, resource: source, object };
}

export const NAMESPACE_NOT_ALLOWED = 'NamespaceNotAllowed';

/** Lists a kind in the first of its versions that the cluster serves. Returns undefined if it serves none. */
export async function listKind(
  kube: Kube,
  { apiVersions, kind, plural }: Kind,
  options: ListOptions,
): Promise<{ resource: Resource; items: Item[] } | undefined> {
  for (const apiVersion of apiVersions) {
    const source = resource(apiVersion, kind, plural, { optional: true });
    const pages = await Array.fromAsync(kube.pages(source, options)).catch((error: unknown) => {
      const { namespace } = options;
      if (kind !== 'Secret' || !namespace || !isForbidden(error)) throw error;
      const refusal = `Stowage may not use Secrets in the namespace ${namespace}`;
      throw new ConditionError(NAMESPACE_NOT_ALLOWED, `${refusal}: ${howToAllow(namespace, 'storageClient')}`);
    });
    if (!pages[0]?.resourceVersion) continue;
    return { resource: source, items: pages.flatMap((page) => page.items).map((object) => itemOf(source, object)) };
  }
  return undefined;
}

export async function takeInventory(scope: ClientScope): Promise<Inventory> {
  const client = scope.status.object;
  const places = [client.spec.namespace, ...(client.status?.adoptedNamespaces ?? [])];
  const unlisted = new Map<string, Error>();
  const list = (kind: Kind, namespace: string | undefined): ReturnType<typeof listKind> =>
    listKind(scope.kube, kind, { namespace }).catch((cause: unknown) => {
      // No class may be applied before its Secrets, so the sync cannot go on without their list.
      if (kind.kind === 'Secret') throw cause;
      unlisted.set(kind.kind, new Error(`${kind.plural} cannot be listed: ${errorMessage(cause)}`, { cause }));
      return undefined;
    });
  const lists = await Promise.all(
    allowedKinds(scope.settings).flatMap((kind) =>
      (kind.namespaced ? places : [undefined]).map((namespace) => list(kind, namespace)),
    ),
  );
  const served = lists.filter((list) => list !== undefined);
  const inventory = {
    resources: new Map(served.map((list) => [list.resource.kind, list.resource])),
    items: new Map(served.flatMap((list) => list.items).map((item) => [describeKey(item.ref), item])),
    unlisted,
  };
  const secrets = ownedItems(scope, inventory).filter(({ ref }) => ref.kind === 'Secret');
  scope.redactor.add(secrets.flatMap(({ object }) => secretValues(object)));
  return inventory;
}

/** Throws if a kind could not be listed. Nothing may be deleted on the basis of such an inventory. */
export function assertComplete({ unlisted }: Inventory): void {
  const [error] = unlisted.values();
  if (error) throw error;
}

export const ownedItems = ({ status }: ClientScope, { items }: Inventory): Item[] =>
  [...items.values()].filter(({ object }) => owns(status.object, object));

/** The classes that the client owns, and those that it owned and that may still have dependents. */
export function guardedClasses(scope: ClientScope, inventory: Inventory): string[] {
  const owned = ownedItems(scope, inventory).flatMap(({ ref }) => (isClass(ref.kind) ? [describeKey(ref)] : []));
  return [...new Set([...owned, ...(scope.status.object.status?.guardedClasses ?? [])])].sort();
}

/** The owners that an object of the client's should have. */
export async function ownersFor(
  { kube, status: { object: client } }: ClientScope,
  ref: ObjectRef,
  existing?: KubeObject,
): Promise<Owner[]> {
  const hasNamespaceOwner = existing?.metadata.ownerReferences?.some(({ kind }) => kind === namespaces.kind);
  if (ref.kind !== 'Secret' || hasNamespaceOwner) return ownerReferences(client);
  return ownerReferences(client, await kube.get(namespaces, { name: ref.namespace ?? '' }));
}
