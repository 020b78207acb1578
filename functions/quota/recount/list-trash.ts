import { mapConcurrently } from '../../../lib/concurrently.ts';
import { TRASH_NAMESPACE, TRASHED_FROM } from '../../../lib/hold/names.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { selectorQuery } from '../../../lib/kube/selectors.ts';
import { inScope } from '../evaluators/scopes.ts';
import { asTrash, trashedFrom } from '../evaluators/trash.ts';
import { usageOf } from '../evaluators/usage.ts';
import { namespacesMatching, type Resolved } from '../lookup.ts';
import { CLAIMS, isTrashName } from '../names.ts';
import { mask } from '../resource-list.ts';
import type { ListedObject } from './calculate-usage.ts';

/** Keeps a placeholder apart from a claim that has its name in the namespace that it is charged to. */
const PLACEHOLDERS = 'placeholders';
/** This many names fit in a list's selector. */
const NAMESPACES_PER_LIST = 50;
const CONCURRENT_LISTS = 8;
/** Their names are kept in the counter, whose size every grant pays for. */
const MOST_DELETED_NAMESPACES = 200;

export interface TrashListing {
  /** Each under the namespace that it was trashed from. */
  placeholders: ListedObject[];
  /** The quota's namespaces that are being deleted, and those that are gone and have left volumes in the trash. */
  deletedNamespaces: string[];
}

async function inGroups<Item>(names: string[], list: (group: string[]) => Promise<readonly Item[]>): Promise<Item[]> {
  const groups = Map.groupBy(names, (_, index) => Math.floor(index / NAMESPACES_PER_LIST));
  return (await mapConcurrently([...groups.values()], CONCURRENT_LISTS, list)).flat();
}

/** A namespace that exists answers for its trash by its own labels, even if it was made again. */
async function absentAmong(kube: Kube, names: string[]): Promise<string[]> {
  const found = await inGroups(names, (values) =>
    namespacesMatching(kube, [{ key: 'kubernetes.io/metadata.name', operator: 'In', values }]),
  );
  return [...new Set(names).difference(new Set(found.map(({ metadata }) => metadata.name)))];
}

/**
 * Lists, live, what `namespaces` have in the trash. A deleted namespace has no labels to be selected by, so its trash
 * stays with the quota that remembers it as `deletedBefore`. Otherwise deleting namespaces would get around the budget.
 */
export async function listTrash(
  kube: Kube,
  quota: Resolved,
  namespaces: string[],
  deletedBefore: readonly string[] = [],
): Promise<TrashListing> {
  if (!quota.hard.keys().some(isTrashName)) return { placeholders: [], deletedNamespaces: [] };
  const measure = (claim: Claim): ListedObject | undefined => {
    const namespace = trashedFrom(claim);
    if (!namespace || !inScope(quota.scopes, CLAIMS, claim)) return undefined;
    const { name, uid, resourceVersion } = claim.metadata;
    const usage = mask(quota.hard, asTrash(usageOf(CLAIMS, claim, 0)));
    return usage.size > 0 ? { resource: PLACEHOLDERS, namespace, name, uid, resourceVersion, usage } : undefined;
  };
  const absent = await absentAmong(
    kube,
    deletedBefore.filter((name) => !quota.namespaceVersions.has(name)),
  );
  const placeholders = await inGroups([...namespaces, ...absent], (values) => {
    const labelSelector = selectorQuery([{ key: TRASHED_FROM, operator: 'In', values }]);
    return kube.listAs(claims, { namespace: TRASH_NAMESPACE, labelSelector }, measure);
  });
  const withTrash = new Set(placeholders.map(({ namespace }) => namespace));
  const deleted = [...absent.filter((name) => withTrash.has(name)), ...quota.terminating];
  return { placeholders, deletedNamespaces: deleted.slice(-MOST_DELETED_NAMESPACES) };
}
