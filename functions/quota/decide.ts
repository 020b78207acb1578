import { isDeepStrictEqual } from 'node:util';
import type { MergePatch } from '../../lib/kube/client.ts';
import { done, failed, type Result, requeueAfter } from '../../lib/runtime/result.ts';
import { PV_CACHE_TTL } from './evaluators/volumes.ts';
import type { Quota } from './quota.ts';
import type { Recount } from './recount/recount.ts';
import { statusIsCurrent, statusPatch } from './status.ts';
import { RESERVATION_LIFETIME } from './store/reservations.ts';
import { NOT_IN_PLACE } from './webhook-config/enforce.ts';

export interface Observed {
  quota: Quota;
  /** Kubernetes writes a ResourceQuota's status wherever its own controller runs. */
  ownsStatus: boolean;
  /** Why the webhook does not enforce the quota. */
  unenforced?: string;
  /** Undefined if the quota has gone, or if another worker counted it and will report the usage. */
  recount?: Recount;
}

export interface Plan {
  /** What the recount could not count. */
  problems?: string[];
  /** The usage to report. Without a `patch`, the quota's own status is left as it is. */
  report?: { recount: Recount; patch?: MergePatch };
  result: Result;
}

/** Usage is first reported only once the quota is enforced, so a client that sees a status can rely on the limits. */
export function decide({ quota, ownsStatus, unenforced, recount }: Observed, cluster: string, now: number): Plan {
  // When a deleted webhook configuration comes back, every quota is enqueued, so that case needs no retry.
  if (unenforced && unenforced !== NOT_IN_PLACE) return { result: failed(unenforced) };
  if (!recount || (unenforced && !statusIsCurrent(quota))) return { result: done };
  const { problems } = recount;
  if (!isDeepStrictEqual(recount.quota.object.spec, quota.object.spec))
    return { problems, result: requeueAfter(0, 'the quota has changed') };

  const report = { recount, patch: ownsStatus ? statusPatch(recount, cluster, now, unenforced) : undefined };
  const reporting = (result: Result): Plan => ({ problems, report, result });
  if (recount.quotaChanged || (ownsStatus && !statusIsCurrent(quota)))
    return reporting(requeueAfter(RESERVATION_LIFETIME, 'writes from before the quota changed may still land'));
  return reporting(recount.usedCachedPvs ? requeueAfter(PV_CACHE_TTL, 'some PVs were not read anew') : done);
}
