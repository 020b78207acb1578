import { SECOND } from '../../lib/clock.ts';
import { driverSettings } from '../../lib/config/driver.ts';
import type { PersistentVolume } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import type { Entry } from '../../lib/ledger/entry.ts';
import type { Gate } from '../../lib/runtime/gate.ts';
import { type LeasedScope, removeIdleEntry, withLease } from '../../lib/runtime/lease.ts';
import { done, failed, type Result, requeueAfter, terminal } from '../../lib/runtime/result.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { finishAbandoned, warnOnPv } from './abandoned.ts';
import { fingerprintOf, nextTask, type Task, tasksOf, withoutFinished } from './decide.ts';
import { type Observed, observe, readVolume, wantsChange } from './observe.ts';
import { partialMessageOf } from './partial-parameters.ts';
import { perform } from './perform.ts';
import { reconcilePv, syncPartialCondition } from './reconcile-pv.ts';
import { stateOf } from './scope.ts';
import { isUncertain, type ResizeState } from './state.ts';

/** Classes and PVs seldom change, so reads from this long before the lease was taken need not be repeated under it. */
const MAX_READ_AGE = 5 * SECOND;

/** Enough to repeat an uncertain call, then modify and expand, and meet a conflict or two. */
const MAX_STEPS = 6;
/** No further step is begun after this long, so that a slow call has a whole invocation to end in. */
const STEP_WINDOW = 5 * SECOND;

/**
 * The entry's backoff is stored under the lease's fingerprint. If the spec has changed since, a user who went back to
 * the old spec would have to wait out that backoff. So the request starts again, under the new fingerprint.
 */
function requeueIfSpecChanged(result: Result, tasks: Task[], fingerprint: string): Result {
  return result.kind !== 'done' && fingerprintOf(tasks) !== fingerprint ? requeueAfter(0, result.reason) : result;
}

/**
 * Observes, decides and performs until the claim has what it asks for, or must wait. `fingerprint` is the lease's.
 * `first` saves the first step its reads.
 */
async function resize(scope: LeasedScope<ResizeState>, fingerprint: string, first?: Observed): Promise<Result> {
  const { clock, lease } = scope;
  const began = clock.now();
  let known = first;
  for (let steps = 0; steps < MAX_STEPS; steps++) {
    const state = stateOf(scope);
    const claim = known?.claim ?? (await scope.kube.get(claims, scope.request));
    if (!claim) return finishAbandoned(scope);
    const observed = known ?? (await observe(scope, state, claim));
    known = undefined;
    if (!observed) return done;
    const tasks = tasksOf(observed, state);
    lease.state = withoutFinished(state, tasks);

    const next = nextTask(tasks, began, clock.now());
    if (next.kind !== 'run') return requeueIfSpecChanged(next, tasks, fingerprint);
    if (steps > 0 && clock.now() - began > STEP_WINDOW) return requeueAfter(0, 'another step is due');
    const claimStatus = scope.statusOf(claims, observed.claim);
    await perform({ ...scope, observed, claimStatus }, next);
    // The last write returned the live claim, so it need not be read again. A later change brings its own request.
    if (!wantsChange(claimStatus.object)) return done;
  }
  return failed('the claim keeps changing');
}

/**
 * csi-resizer continues an unfinished change from the claim's status. The ledger entry would then be out of date, so it
 * is removed. If the claim is gone, an Event on the PV records that the last call's result is unknown.
 */
async function leaveToSidecars(
  scope: Scope,
  gate: Gate,
  { entry, pv, claimGone }: { entry: Entry<ResizeState> | undefined; pv: PersistentVolume; claimGone: boolean },
): Promise<Result> {
  // If Stowage's Leases have only lapsed, no sidecar has been the leader, so the entry is still true.
  if (gate.state === 'lapsed') return gate.standBy();
  if (claimGone && entry?.state && isUncertain(entry.state)) {
    const message =
      'The claim was deleted during a change whose result is not known, and Stowage no longer serves its driver';
    await warnOnPv(scope, pv, 'VolumeModifyPartial', message);
  }
  const removed = await removeIdleEntry(scope, entry);
  return removed === done ? gate.standBy() : removed;
}

async function reconcileClaim(scope: Scope<ResizeState>): Promise<Result> {
  const readAt = scope.clock.now();
  const entry = await scope.readEntry();
  const state = entry?.state ?? {};
  const read = await scope.kube.get(claims, scope.request);
  // The condition is corrected first, since an expansion does not write it and may wait for ever.
  const synced = read && partialMessageOf(read) !== undefined ? await syncPartialCondition(scope, read) : undefined;
  const observed = read && (await observe(scope, state, synced?.claim ?? read, synced?.volume));
  const tasks = observed ? tasksOf(observed, state) : [];
  if (tasks.length === 0 && !entry) return done;

  const fingerprint = fingerprintOf(tasks);
  const volume = observed ?? (await readVolume(scope, state.volume));
  const gate = volume && (await scope.gate(volume.driver));
  // While the driver is being released, only a call whose result is not known is repeated.
  const mayProceed = !gate || gate.isLeader || (gate.mayCall && isUncertain(state));
  if (!mayProceed) return leaveToSidecars(scope, gate, { entry, pv: volume.pv, claimGone: !read });
  const { timeout, backoff } = volume?.settings ?? driverSettings.parse({});
  return withLease(scope, { entry, fingerprint, timeout, backoff }, (leased) => {
    // Every call follows a write to the claim, which conflicts if another worker has acted since these reads.
    const isFresh = !entry && scope.clock.now() - readAt < MAX_READ_AGE;
    return resize(leased, fingerprint, isFresh ? observed : undefined);
  });
}

export async function reconcile(scope: Scope<ResizeState>): Promise<Result> {
  const { kind } = scope.request;
  if (kind === claims.kind) return reconcileClaim(scope);
  return kind === persistentVolumes.kind ? reconcilePv(scope) : terminal(`modify does not handle ${kind}`);
}
