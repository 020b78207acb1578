import type { AdmissionRequest, AdmissionResponse } from '../../../lib/runtime/webhook.ts';
import { withHistory } from '../evaluators/classes.ts';
import { withoutTrash } from '../evaluators/trash.ts';
import { NO_VOLUMES } from '../evaluators/volumes.ts';
import { type Quota, type QuotaObject, readQuota, resourceQuotas } from '../quota.ts';
import { parseList, type ResourceList } from '../resource-list.ts';
import { exceededNames } from './check-requests.ts';
import { exceededQuota, forbid, requestedUsage } from './review.ts';

/** A ResourceQuota as Kubernetes' own admission sees it, which goes by the status alone. */
export interface BuiltinQuota {
  quota: Quota;
  used: ResourceList;
}

export function readBuiltinQuota(object: QuotaObject): BuiltinQuota {
  const used = parseList(object.status?.used);
  const hard = Object.fromEntries(Object.entries(object.status?.hard ?? {}).filter(([name]) => used.has(name)));
  const quota = readQuota(resourceQuotas, { ...object, spec: { ...object.spec, hard } });
  return { quota: { ...quota, hard: withoutTrash(quota.hard), parameters: [] }, used };
}

/**
 * The refusal that Kubernetes' own quota is about to give. It runs after every webhook, so a client that kept retrying
 * against it would otherwise fill Stowage's quotas with reservations for writes that never land.
 */
export function builtinRefusal(
  quotas: readonly BuiltinQuota[],
  request: AdmissionRequest,
  now: number,
): AdmissionResponse | undefined {
  for (const { quota, used } of quotas) {
    const requested = requestedUsage(quota, request, { classes: withHistory([]), volumes: NO_VOLUMES, now });
    if (!requested) continue;
    if ('refusal' in requested) return requested.refusal;
    if (exceededNames(quota.hard, used, requested.charge).length > 0) {
      return forbid(request, exceededQuota(quota.name, quota.hard, used, requested.charge));
    }
  }
  return undefined;
}
