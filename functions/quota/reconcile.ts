import { InputError } from '../../lib/errors.ts';
import { ignoreNotFound } from '../../lib/kube/errors.ts';
import { listNames } from '../../lib/list-names.ts';
import { done, type Result } from '../../lib/runtime/result.ts';
import { isTask, type Scope, type TaskScope } from '../../lib/runtime/scope.ts';
import { publishApplied } from './applied.ts';
import { decide, type Observed, type Plan } from './decide.ts';
import { enforcedQuotas, getQuota, isEnforced, whyLeftAlone } from './lookup.ts';
import { isShared, type Quota, resourceOf, resourceQuotas, sharedQuotas, stowageNames } from './quota.ts';
import { readTrustedCounter } from './recount/after-restore.ts';
import { ensureRecount } from './recount/recount.ts';
import { misspelledNames, showsEnforced, unenforcedPatch } from './status.ts';
import { removeBreakdowns } from './store/breakdown.ts';
import { ledgerKeysOf } from './store/ledger-keys.ts';
import { leaveAbandonedPools } from './store/pools.ts';
import { ReservationStore } from './store/reservations.ts';
import { ensureEnforced, syncWebhook } from './webhook-config/enforce.ts';
import { recordingSync } from './webhook-config/last-sync.ts';

const warn = ({ recorder }: Scope, reason: string, message: string): Promise<void> =>
  recorder.warning(reason, message, { single: true });

/** Enforces first, so that an object which the recount's list misses has a reservation. */
async function enforceAndRecount(scope: Scope, quota: Quota): Promise<Observed> {
  const ownsStatus = isShared(quota) || !scope.settings.builtins;
  const unenforced = await ensureEnforced(scope, quota, !ownsStatus || showsEnforced(quota));
  // This is reported now, because the recount may fail.
  if (unenforced) await warn(scope, 'NotEnforced', unenforced);
  if (unenforced && isShared(quota))
    await scope
      .statusOf(sharedQuotas, quota.object)
      .update((live) => unenforcedPatch(live, unenforced, scope.clock.now()));
  try {
    const recount = await ensureRecount(scope, quota, { updatesStatus: true, changedIn: scope.request.changedIn });
    return { quota, ownsStatus, unenforced, recount: typeof recount === 'object' ? recount : undefined };
  } catch (error) {
    if (error instanceof InputError) await warn(scope, 'NotCounted', error.message);
    throw error;
  }
}

async function perform(scope: Scope, { quota, unenforced }: Observed, { problems = [], report }: Plan): Promise<void> {
  if (problems.length > 0) await warn(scope, 'NotCounted', listNames(problems));
  if (!report) return;
  const { recount, patch } = report;
  if (patch) await scope.statusOf(resourceOf(quota), recount.quota.object).patch(patch).catch(ignoreNotFound);
  if (isShared(quota)) await publishApplied(scope, recount, !unenforced && misspelledNames(quota).length === 0);
  // After a restore, this recounts the pool's other clusters. Admission would do so too, but has only seconds for it.
  if (quota.pool && scope.restoreId) await readTrustedCounter(scope, quota);
}

/**
 * Removes a deleted object's reservations, so that the next recount gives their room back. No list shows an object that
 * came and went between two recounts, so they would otherwise count until their deadline.
 */
async function releaseDeleted(scope: Scope): Promise<void> {
  const { namespace, uid } = scope.request;
  const released = (await enforcedQuotas(scope, namespace)).map(async (quota) => {
    const records = new ReservationStore(scope.table, ledgerKeysOf(scope.cluster, quota));
    const { kind, name } = quota;
    return (await records.releaseDeleted(uid))
      ? [{ kind, namespace: quota.namespace, name, uid: quota.uid, changedIn: [namespace] }]
      : [];
  });
  // Only a SharedQuota shows reservations, in its status and to its pool. Admission recounts for itself.
  await scope.enqueue((await Promise.all(released)).flat().filter(isShared));
}

async function reconcileQuota(scope: Scope): Promise<Result> {
  const { kube, table, cluster, request } = scope;
  const quota = await getQuota(kube, request);
  const keys = ledgerKeysOf(cluster, request);
  if (!quota) {
    await table.delete(keys.counter);
    if (isShared(request)) await removeBreakdowns(table, keys);
    return done;
  }
  if (!(await isEnforced(scope, quota))) {
    const names = stowageNames(quota);
    if (names.length > 0)
      await warn(scope, 'NotEnforced', `Nothing enforces ${listNames(names)}: ${whyLeftAlone(quota)}`);
    return done;
  }
  const observed = await enforceAndRecount(scope, quota);
  const plan = decide(observed, cluster, scope.clock.now());
  await perform(scope, observed, plan);
  return plan.result;
}

export async function reconcile(scope: Scope | TaskScope): Promise<Result> {
  if (isTask(scope)) {
    await Promise.all([recordingSync(scope, () => syncWebhook(scope)), leaveAbandonedPools(scope)]);
    return done;
  }
  const { request } = scope;
  // A quota can count objects of any kind, ResourceQuotas among them.
  if (request.deleted && request.namespace) await releaseDeleted(scope);
  return [resourceQuotas.kind, sharedQuotas.kind].includes(request.kind) ? reconcileQuota(scope) : done;
}
