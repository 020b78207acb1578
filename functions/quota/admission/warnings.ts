import type { AdmissionRequest, AdmissionResponse } from '../../../lib/runtime/webhook.ts';
import { add, amountOf, formatAmount } from '../resource-list.ts';
import type { Price } from './check-requests.ts';
import type { QuotaState } from './quota-state.ts';
import { allow } from './review.ts';
import { trashNamesFor } from './trash-budget.ts';

const WARN_ABOVE_PERCENT = 80n;
/** The API server cuts warnings short once they pass 4,096 characters together. */
const MOST_WARNINGS = 10;

/** Only the names that the request raises are its business, and the trash that may come to stand in its way. */
function warningsOf(request: AdmissionRequest, { quotaState, charge, ahead }: Price<QuotaState>): string[] {
  const { quota, limits, total, observed, trashLimits } = quotaState;
  const warn = (name: string, used: bigint, limit: bigint): string[] => {
    if (limit === 0n || used * 100n <= limit * WARN_ABOVE_PERCENT) return [];
    const figures = `${formatAmount(name, used)} of ${formatAmount(name, limit)}`;
    return [`${quota.kind} ${quota.name} is at ${(used * 100n) / limit}% of its ${name}: ${figures}`];
  };
  const after = add([total, ahead, charge]);
  const raised = [...charge].flatMap(([name, amount]) => (amount > 0n ? [name] : []));
  return [
    ...raised.flatMap((name) => warn(name, amountOf(after, name), amountOf(limits, name))),
    ...trashNamesFor(request, quotaState).flatMap((name) =>
      warn(name, amountOf(observed, name), amountOf(trashLimits, name)),
    ),
  ];
}

export function allowWithWarnings(request: AdmissionRequest, prices: Price<QuotaState>[]): AdmissionResponse {
  const warnings = prices.flatMap((price) => warningsOf(request, price)).slice(0, MOST_WARNINGS);
  return warnings.length > 0 ? { ...allow(request), warnings } : allow(request);
}
