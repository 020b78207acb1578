import type { AdmissionRequest } from '../../../lib/runtime/webhook.ts';
import { asTrash } from '../evaluators/trash.ts';
import { usageOf } from '../evaluators/usage.ts';
import { CLAIMS, STORAGE, storageNameOf } from '../names.ts';
import { amountOf, spellList, subtractNonNegative } from '../resource-list.ts';
import type { Need } from './fit.ts';
import type { QuotaState } from './read.ts';
import { resourceNameOf } from './review.ts';

/** The budgets of the trash that a claim's volume would count against, if the request makes it or grows it. */
export function trashNamesFor(request: AdmissionRequest, { trashLimits }: QuotaState): string[] {
  if (resourceNameOf(request) !== CLAIMS) return [];
  const [after, before] = [request.object, request.oldObject].map((claim) =>
    claim ? usageOf(CLAIMS, claim, 0) : undefined,
  );
  if (!after || amountOf(after, STORAGE) <= amountOf(before, STORAGE)) return [];
  return [...asTrash(after).keys()].filter((name) => trashLimits.has(name));
}

/**
 * Why the trash, as last counted, blocks a request. A new claim is denied beyond the budget. A claim that
 * exists may grow as long as the claims and the trash together stay within the sum of their limits.
 */
export function whyTrashIsFull(request: AdmissionRequest, { state, charge }: Need): string | undefined {
  const { quota, limits, trashLimits, total, observed } = state;
  const isFull = (name: string): boolean => {
    const excess = amountOf(observed, name) - amountOf(trashLimits, name);
    if (!request.oldObject || excess <= 0n) return excess > 0n;
    const storage = storageNameOf(name);
    return (
      limits.has(storage) && amountOf(total, storage) + amountOf(charge, storage) + excess > amountOf(limits, storage)
    );
  };
  const names = trashNamesFor(request, state).filter(isFull);
  if (names.length === 0) return undefined;
  const figures = `used: ${spellList(observed, names)}, limited: ${spellList(trashLimits, names)}`;
  const where = `-n ${request.namespace}`;
  const sharers = quota.selector
    ? '. The other namespaces of this SharedQuota, deleted ones too, draw on the same budget: an administrator sees theirs with "stowage trash list -A"'
    : '';
  return (
    `exceeded quota: ${quota.name}, ${figures}: the trash holds more than its budget. ` +
    `See what is in it with "stowage trash list ${where}", and ask a cluster administrator to make room with "stowage trash purge NAME ${where} --yes"${sharers}`
  );
}

/** Whether the claims that were admitted since the last recount would fill the trash, if they have been deleted. */
export function trashMayBeFull(request: AdmissionRequest, state: QuotaState): boolean {
  const { member, observed, trashLimits } = state;
  if (!member || request.oldObject) return false;
  const admitted = subtractNonNegative(member.used, member.count?.counted);
  return trashNamesFor(request, state).some(
    (name) => admitted.has(name) && amountOf(observed, name) + amountOf(admitted, name) > amountOf(trashLimits, name),
  );
}
