import { SECOND } from '../../../lib/clock.ts';
import { type Requirement, selects } from '../../../lib/kube/selectors.ts';
import type { Context } from './checks/check.ts';
import { type CheckResults, runChecks } from './checks/index.ts';
import { firstLabels, type Inventory, type LabelKeys } from './inventory.ts';
import { clusterIdsOf } from './ownership.ts';
import { type InventoryRequest, readInventory } from './read/inventory.ts';
import type { CostOwner } from './spend.ts';

/** Long enough for a controller that is keeping up to take its next step. */
export const BETWEEN_READINGS = 5 * SECOND;

export type CheckSettings = Pick<Context, 'prices' | 'fixes' | 'stuckAfter'>;

/** Reads the cluster once, and runs the checks on that. `audit` and `fix` both do so, and so find the same. */
export async function examine(
  request: InventoryRequest,
  terms: CheckSettings,
): Promise<{ inventory: Inventory; context: Omit<Context, 'skip'>; results: CheckResults }> {
  const { clusterIds, hasTrash } = request.site;
  const inventory = await readInventory(request);
  const context = { ...terms, now: Date.now(), hasTrash, clusterIds: clusterIdsOf(inventory, clusterIds) };
  return { inventory, context, results: runChecks(inventory, context, request.checks) };
}

/** What a report covers, and how it is added up. It narrows what is reported, after the checks have seen everything. */
export interface Scope {
  namespace?: string;
  requirements: readonly Requirement[];
  /** `namespace`, `class` or a label's key. */
  by: string;
}

export function labelKeysOf({ by, requirements }: Scope): LabelKeys {
  const keys = requirements.map(({ key }) => key);
  return [...new Set(by === 'namespace' || by === 'class' ? keys : [by, ...keys])];
}

/** An object's value of `--by`, or undefined if it is out of scope. It has its namespace's labels where it lacks its own. */
export function groupIn(scope: Scope, { namespaces }: Inventory, costOwner: CostOwner): string | undefined {
  const { by, namespace = costOwner.namespace, requirements } = scope;
  const labels = firstLabels(costOwner.labels, namespaces?.get(costOwner.namespace)?.labels) ?? {};
  if (costOwner.namespace !== namespace || !selects(requirements, labels)) return undefined;
  if (by === 'namespace') return namespace;
  if (by === 'class') return costOwner.storageClass ?? '';
  return Object.hasOwn(labels, by) ? labels[by] : '';
}
