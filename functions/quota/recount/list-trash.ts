import { mapConcurrently } from '../../../lib/concurrently.ts';
import { TRASH_NAMESPACE, TRASHED_FROM } from '../../../lib/hold/names.ts';
import { selectingCopies } from '../../../lib/hold/namespace-labels.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { type Requirement, selectorQuery, selects } from '../../../lib/kube/selectors.ts';
import { inScope } from '../evaluators/scopes.ts';
import { asTrash, trashedFrom } from '../evaluators/trash.ts';
import { usageOf } from '../evaluators/usage.ts';
import type { ResolvedQuota } from '../lookup.ts';
import { CLAIMS, isTrashName } from '../names.ts';
import { mask } from '../resource-list.ts';
import type { ListedObject } from './calculate-usage.ts';

/** Keeps a placeholder apart from a claim that has its name in the namespace that it is charged to. */
const PLACEHOLDERS = 'placeholders';
/** This many names fit in a list's selector. */
const NAMESPACES_PER_LIST = 50;
const CONCURRENT_LISTS = 8;

function measure(quota: ResolvedQuota, claim: Claim): ListedObject | undefined {
  const namespace = trashedFrom(claim);
  if (!namespace || !inScope(quota.scopes, CLAIMS, claim)) return undefined;
  const { name, uid, resourceVersion } = claim.metadata;
  const usage = mask(quota.hard, asTrash(usageOf(CLAIMS, claim, 0)));
  return usage.size > 0 ? { resource: PLACEHOLDERS, namespace, name, uid, resourceVersion, usage } : undefined;
}

/**
 * A deleted namespace's trash is selected by the labels that the namespace last had. Otherwise deleting namespaces would
 * get around the budget.
 */
function selectorsFor({ selector, namespaces: current }: ResolvedQuota, namespaces: string[]): Requirement[][] {
  const groups = Map.groupBy(namespaces, (_, index) => Math.floor(index / NAMESPACES_PER_LIST));
  const byName = [...groups.values()].map((values) => [{ key: TRASHED_FROM, operator: 'In', values }]);
  if (!selector) return byName;
  return [...byName, [...selectingCopies(selector), { key: TRASHED_FROM, operator: 'NotIn', values: current }]];
}

/** Lists, live, the trash of `namespaces` and of the quota's deleted ones, each under the namespace that it came from. */
export async function listTrash(kube: Kube, quota: ResolvedQuota, namespaces: string[]): Promise<ListedObject[]> {
  if (!quota.hard.keys().some(isTrashName)) return [];
  const lists = await mapConcurrently(selectorsFor(quota, namespaces), CONCURRENT_LISTS, (selector) =>
    kube.listAs(claims, { namespace: TRASH_NAMESPACE, labelSelector: selectorQuery(selector) }, (claim) =>
      selects(selector, claim.metadata.labels) ? measure(quota, claim) : undefined,
    ),
  );
  return lists.flat();
}
