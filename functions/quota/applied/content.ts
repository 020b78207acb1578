import { withoutTrash } from '../evaluators/trash.ts';
import type { Recount } from '../recount/recount.ts';
import { EMPTY, formatList, subtractNonNegative } from '../resource-list.ts';
import { countedNames, shownLimits } from '../status.ts';
import { observedByAll } from '../store/counter.ts';

export interface AppliedContent {
  spec: object;
  status: object;
}

/** Returns what each namespace is shown of a SharedQuota: the totals and its own part, and no other tenant's name. */
export function appliedContent(
  recount: Recount,
  cluster: string,
  enforced: boolean,
): (namespace: string) => AppliedContent {
  const { quota, counter, observedByNamespace } = recount;
  const { scopes, scopeSelector } = quota.object.spec ?? {};
  const limits = shownLimits(recount, cluster);
  // Nothing is reserved in the trash.
  const used = new Map([...observedByAll(counter), ...withoutTrash(counter.total)]);
  const names = countedNames(recount);
  const totals = {
    enforced,
    hard: formatList(limits),
    used: formatList(used, names),
    left: formatList(subtractNonNegative(limits, used), names),
  };
  return (namespace) => ({
    spec: { ...(scopes && { scopes }), ...(scopeSelector && { scopeSelector }) },
    status: { ...totals, usedHere: formatList(observedByNamespace.get(namespace) ?? EMPTY, names) },
  });
}
