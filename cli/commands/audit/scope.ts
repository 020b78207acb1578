import { type Requirement, selects } from '../../../lib/kube/selectors.ts';
import type { Inventory } from './inventory.ts';
import { firstLabels, type LabelKeys } from './labels.ts';
import type { CostOwner } from './spend.ts';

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
