import { isDeepStrictEqual } from 'node:util';
import { InputError } from '../../lib/errors.ts';
import type { MergePatch } from '../../lib/kube/client.ts';
import { ignoreNotFound } from '../../lib/kube/errors.ts';
import { listNames } from '../../lib/list-names.ts';
import { done, failed, type Result, requeueAfter } from '../../lib/runtime/result.ts';
import { isTask, type Scope, type TaskScope } from '../../lib/runtime/scope.ts';
import { publishApplied } from './applied/publish.ts';
import { REMEMBERED_FOR } from './evaluators/volumes.ts';
import { getQuota, isEnforced, quotasOver, whyLeftAlone } from './lookup.ts';
import {
  isShared,
  type Quota,
  type QuotaObject,
  resourceOf,
  resourceQuotas,
  sharedQuotas,
  stowageNames,
} from './quota.ts';
import { readTrustedCounter } from './recount/after-restore.ts';
import type { Recount } from './recount/recount.ts';
import { awaitRecount } from './recount/recount.ts';
import { misspelledNames, showsEnforced, statusIsCurrent, statusPatch, unenforcedPatch } from './status.ts';
import { removeBreakdowns } from './store/breakdown.ts';
import { ledgerKeysOf } from './store/ledger-keys.ts';
import { leaveAbandonedPools } from './store/pools.ts';
import { RESERVATION_LIFETIME, ReservationStore } from './store/reservations.ts';
import { ensureEnforced, NOT_IN_PLACE, syncWebhook } from './webhook-config/enforce.ts';
import { recordingSync } from './webhook-config/last-sync.ts';

const ownsStatus = ({ settings }: Scope, quota: Quota): boolean => isShared(quota) || !settings.builtins;

/** Has the webhook enforce the quota. If it cannot, says so on the quota and returns why. */
async function enforce(scope: Scope, quota: Quota): Promise<string | undefined> {
  const why = await ensureEnforced(scope, quota, !ownsStatus(scope, quota) || showsEnforced(quota));
  if (!why) return undefined;
  await scope.recorder.warning('NotEnforced', why, { single: true });
  const disclose = (object: QuotaObject): MergePatch | undefined => unenforcedPatch(object, why, scope.clock.now());
  if (isShared(quota)) await scope.statusOf(resourceOf(quota), quota.object).update(disclose);
  return why;
}

/** Enforces, then recounts, then shows: usage never appears before the quota holds. */
async function refresh(scope: Scope, quota: Quota): Promise<Result> {
  const unenforced = await enforce(scope, quota);
  const recount = await awaitRecount(scope, quota, { shown: true, changedIn: scope.request.changedIn }).catch(
    async (error: unknown) => {
      if (error instanceof InputError) await scope.recorder.warning('NotCounted', error.message, { single: true });
      throw error;
    },
  );
  // The return of a deleted configuration enqueues every quota, so that case needs no retry.
  if (unenforced && unenforced !== NOT_IN_PLACE) return failed(unenforced);
  if (typeof recount !== 'object' || (unenforced && !statusIsCurrent(quota))) return done;
  if (recount.problems.length > 0)
    await scope.recorder.warning('NotCounted', listNames(recount.problems), { single: true });
  if (!isDeepStrictEqual(recount.quota.object.spec, quota.object.spec)) return requeueAfter(0, 'the quota has changed');
  const patch = ownsStatus(scope, quota) && statusPatch(recount, scope.cluster, scope.clock.now(), unenforced);
  if (patch) await scope.statusOf(resourceOf(quota), recount.quota.object).patch(patch).catch(ignoreNotFound);
  if (isShared(quota)) await publishApplied(scope, recount, !unenforced && misspelledNames(quota).length === 0);
  // Admission would do this too, but has only seconds for it.
  if (quota.pool && scope.restoreId) await readTrustedCounter(scope, quota);
  return afterRecount(recount, recount.changed || (ownsStatus(scope, quota) && !statusIsCurrent(quota)));
}

function afterRecount(recount: Recount, changed: boolean): Result {
  if (changed) return requeueAfter(RESERVATION_LIFETIME, 'writes from before the quota changed may still land');
  return recount.provisional ? requeueAfter(REMEMBERED_FOR, 'some PVs were not read anew') : done;
}

/**
 * Removes a deleted object's reservations, so that the next recount gives their room back. No list shows an object that
 * came and went between two recounts, so they would otherwise count until their deadline.
 */
async function releaseDeleted(scope: Scope): Promise<void> {
  const { namespace, uid } = scope.request;
  const released = (await quotasOver(scope, namespace)).map(async (quota) => {
    const records = new ReservationStore(scope.table, ledgerKeysOf(scope.cluster, quota));
    const { kind, name } = quota;
    return (await records.releaseDeleted(uid))
      ? [{ kind, namespace: quota.namespace, name, uid: quota.uid, changedIn: [namespace] }]
      : [];
  });
  // Admission recounts before it refuses, so only a status or another cluster can be waiting for this.
  await scope.enqueue((await Promise.all(released)).flat().filter(isShared));
}

async function reconcileQuota(scope: Scope): Promise<Result> {
  const { kube, table, cluster, request } = scope;
  const quota = await getQuota(kube, request);
  const keys = ledgerKeysOf(cluster, request);
  if (!quota) await table.delete(keys.counter);
  if (!quota && isShared(request)) await removeBreakdowns(table, keys);
  if (!quota) return done;
  if (await isEnforced(scope, quota)) return refresh(scope, quota);
  const idle = stowageNames(quota);
  if (idle.length > 0)
    await scope.recorder.warning('NotEnforced', `Nothing enforces ${listNames(idle)}: ${whyLeftAlone(quota)}`, {
      single: true,
    });
  return done;
}

export async function reconcile(scope: Scope | TaskScope): Promise<Result> {
  if (isTask(scope)) {
    const [result] = await Promise.all([recordingSync(scope, () => syncWebhook(scope)), leaveAbandonedPools(scope)]);
    return result;
  }
  const { request } = scope;
  // A quota can count objects of any kind, ResourceQuotas among them.
  if (request.deleted && request.namespace) await releaseDeleted(scope);
  return [resourceQuotas.kind, sharedQuotas.kind].includes(request.kind) ? reconcileQuota(scope) : done;
}
