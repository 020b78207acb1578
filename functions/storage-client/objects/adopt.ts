import { isForbidden } from '../../../lib/kube/errors.ts';
import { hasFinalizer, removingFinalizer } from '../../../lib/kube/finalizers.ts';
import type { KubeObject } from '../../../lib/kube/objects.ts';
import { resource } from '../../../lib/kube/resources.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import { secretNamespacesOf } from '../provider/desired.ts';
import { type ClientScope, withinLease, writeStatus } from '../scope.ts';
import { ownersOf, withOwners } from './decide.ts';
import { assertComplete, type Inventory, type Item, listKind, ownersFor } from './inventory.ts';
import { allowedKinds, type Kind } from './kinds.ts';

/** A StorageClaim of ocs-client-operator, which owned the classes and Secrets before StorageClient did. */
interface LegacyClaim extends KubeObject {
  spec?: { storageClient?: string };
}

export const legacyClaims = resource<LegacyClaim>('ocs.openshift.io/v1alpha1', 'StorageClaim', 'storageclaims', {
  optional: true,
});
const LEGACY_FINALIZER = 'storageclaim.ocs.openshift.io';

/**
 * A StorageClaim's Secrets are in its operator's namespace, and would be garbage-collected with it unless they are
 * adopted. Where Stowage may not list all namespaces, it looks in those that `classes` name.
 */
async function findInOtherNamespaces(scope: ClientScope, classes: Item[]): Promise<Item[]> {
  const client = scope.status.object;
  const kinds = allowedKinds(scope.settings).filter(({ namespaced }) => namespaced);
  const named = [...new Set(classes.flatMap(({ object }) => secretNamespacesOf(object)))];
  const list = async (kind: Kind, namespace?: string): Promise<Item[]> =>
    (await listKind(scope.kube, kind, { namespace, metadataOnly: true }))?.items ?? [];
  const search = (kind: Kind): Promise<Item[]> =>
    list(kind).catch(async (error: unknown) => {
      if (!isForbidden(error)) throw error;
      return (await Promise.all(named.map((namespace) => list(kind, namespace)))).flat();
    });
  return (await Promise.all(kinds.map(search))).flat().filter(({ ref }) => ref.namespace !== client.spec.namespace);
}

/** Takes over what the client's StorageClaims own, then removes their finalizers. Updates `inventory`. */
export async function adoptLegacyClaims(scope: ClientScope, inventory: Inventory): Promise<void> {
  const { kube } = scope;
  const { metadata, spec, status } = scope.status.object;
  const claims = (await kube.list(legacyClaims)).filter((claim) => claim.spec?.storageClient === metadata.name);
  const withFinalizer = claims.filter((claim) => hasFinalizer(claim, LEGACY_FINALIZER));
  const isClaim = ({ uid }: { uid: string }): boolean => claims.some((claim) => claim.metadata.uid === uid);
  const adoptable = ({ object }: Item): boolean =>
    ownersOf(object).some(isClaim) &&
    ownersOf(object).every((owner) => !owner.controller || isClaim(owner) || owner.uid === metadata.uid);

  const known = [...inventory.items.values()].filter(adoptable);
  // The Secrets are adopted first. If this is interrupted, the next attempt finds them through the remaining classes.
  const found = [...(claims.length > 0 ? await findInOtherNamespaces(scope, known) : []), ...known];
  const items = new Map(found.filter(adoptable).map((item) => [describeKey(item.ref), item]));
  const otherNamespaces = [...items.values()]
    .flatMap(({ ref }) => ref.namespace ?? [])
    .filter((name) => name !== spec.namespace);
  // Written first: once the owner references are replaced, only the status tells which namespaces to look in.
  if (otherNamespaces.length > 0) {
    const adoptedNamespaces = [...new Set([...(status?.adoptedNamespaces ?? []), ...otherNamespaces])].sort();
    await writeStatus(scope, { adoptedNamespaces });
  }

  for (const [key, item] of items) {
    const others = ownersOf(item.object).filter((owner) => !isClaim(owner));
    const ownerReferences = withOwners(others, await ownersFor(scope, item.ref, item.object));
    // One write swaps the owners, so the garbage collector never sees the object without one.
    const options = await withinLease(scope);
    const object = await kube.patch(item.resource, item.object, { metadata: { ownerReferences } }, options);
    inventory.items.set(key, { ...item, object });
  }
  // Deleting a StorageClaim deletes all that it still owns, which may include a kind that could not be listed.
  if (withFinalizer.length > 0) assertComplete(inventory);
  for (const claim of withFinalizer) {
    await kube.update(legacyClaims, claim, (current) => removingFinalizer(current, LEGACY_FINALIZER));
    await scope.recorder.normal('Adopted', `Took over from StorageClaim ${claim.metadata.name}, which can be deleted`);
  }
}
