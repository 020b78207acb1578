import type { AdmissionRequest, AdmissionResponse } from '../../../lib/runtime/webhook.ts';
import { add, amountOf, formatAmount, type ResourceList, spellList } from '../resource-list.ts';
import { type Cost, exceededNames } from './fit.ts';
import { resourceNameOf } from './review.ts';
import { trashNamesFor } from './trash-budget.ts';

const WARN_ABOVE_PERCENT = 80n;
/** The API server truncates warnings once they pass 4,096 characters together. */
const MAX_WARNINGS = 10;

/** Warns of the nearly full limits that the request raises, and of a nearly full trash, which would block the next claim. */
function warningsOf(request: AdmissionRequest, { state, charge, ahead }: Cost): string[] {
  const { quota, limits, total, observed, trashLimits } = state;
  const warn = (name: string, usage: ResourceList, hard: ResourceList): string[] => {
    const [used, limit] = [amountOf(usage, name), amountOf(hard, name)];
    if (limit === 0n || used * 100n <= limit * WARN_ABOVE_PERCENT) return [];
    const figures = `${formatAmount(name, used)} of ${formatAmount(name, limit)}`;
    return [`${quota.kind} ${quota.name} is at ${(used * 100n) / limit}% of its ${name}: ${figures}`];
  };
  const after = add([total, ahead, charge]);
  return [
    ...[...charge].flatMap(([name, amount]) => (amount > 0n ? warn(name, after, limits) : [])),
    ...trashNamesFor(request, state).flatMap((name) => warn(name, observed, trashLimits)),
  ];
}

export function allow(request: AdmissionRequest, costs: readonly Cost[] = []): AdmissionResponse {
  const warnings = costs.flatMap((cost) => warningsOf(request, cost)).slice(0, MAX_WARNINGS);
  return { uid: request.uid, allowed: true, ...(warnings.length > 0 && { warnings }) };
}

export function forbid(request: AdmissionRequest, why: string): AdmissionResponse {
  const message = `${resourceNameOf(request)} "${request.object?.metadata.name}" is forbidden: ${why}`;
  return { uid: request.uid, allowed: false, status: { code: 403, reason: 'Forbidden', message } };
}

export function malformed({ uid }: AdmissionRequest, why: string): AdmissionResponse {
  return { uid, allowed: false, status: { code: 400, reason: 'BadRequest', message: `malformed review: ${why}` } };
}

/** Kubernetes' own sentence, which names only the limits that are exceeded. */
export function exceededQuota(name: string, limits: ResourceList, used: ResourceList, charge: ResourceList): string {
  const names = exceededNames(limits, used, charge);
  const spell = (amounts: ResourceList): string => spellList(amounts, names);
  return `exceeded quota: ${name}, requested: ${spell(charge)}, used: ${spell(used)}, limited: ${spell(limits)}`;
}
