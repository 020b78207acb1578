import { SECOND } from '../../lib/clock.ts';
import { driverSettings } from '../../lib/config/driver.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { withLease } from '../../lib/runtime/lease.ts';
import { done, type Result, terminal } from '../../lib/runtime/result.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { fingerprintOf, tasksOf } from './decide.ts';
import { observe, readVolume } from './observe.ts';
import { partialMessageOf } from './partial-parameters.ts';
import { clearPreResizeCapacity } from './pre-resize.ts';
import { resize } from './resize.ts';
import { showPartial, showPartialOf } from './show-partial.ts';
import { isUncertain, leaveToSidecars } from './standby.ts';
import type { ResizeState } from './state.ts';

/** Classes and PVs change seldom, so reads of this age are as good as reads under the lease. */
const READS_HOLD = 5 * SECOND;

async function reconcileClaim(scope: Scope<ResizeState>): Promise<Result> {
  const readAt = scope.clock.now();
  const entry = await scope.readEntry();
  const state = entry?.state ?? {};
  const read = await scope.kube.get(claims, scope.request);
  // This comes before any expansion, which may wait for good and does not write the condition.
  const claim = read && partialMessageOf(read) !== undefined ? await showPartial(scope, read) : read;
  const found = await observe(scope, state, claim);
  const observed = found === 'claim gone' ? undefined : found;
  const tasks = observed ? tasksOf(observed, state) : [];
  if (tasks.length === 0 && !entry) return done;

  const fingerprint = fingerprintOf(tasks);
  const volume = observed ?? (await readVolume(scope, state.volume));
  const gate = volume && (await scope.gate(volume.driver));
  // While the driver is being released, only a call whose result is not known is repeated.
  const goesOn = !gate || gate.isLeader || (gate.mayCall && isUncertain(state));
  if (!goesOn) return leaveToSidecars(scope, gate, { entry, pv: volume.pv, claimGone: found === 'claim gone' });
  const { timeout, backoff } = volume?.settings ?? driverSettings.parse({});
  return withLease(scope, { entry, fingerprint, timeout, backoff }, (leased) => {
    // Every call follows a write to the claim, which conflicts if another worker has acted since these reads.
    const stillGood = !entry && scope.clock.now() - readAt < READS_HOLD;
    return resize(leased, fingerprint, stillGood ? observed : undefined);
  });
}

async function reconcileVolume(scope: Scope): Promise<Result> {
  const pv = await scope.kube.get(persistentVolumes, scope.request);
  if (!pv) return done;
  await clearPreResizeCapacity(scope, pv);
  return showPartialOf(scope, pv);
}

export async function reconcile(scope: Scope<ResizeState>): Promise<Result> {
  switch (scope.request.kind) {
    case claims.kind:
      return reconcileClaim(scope);
    case persistentVolumes.kind:
      return reconcileVolume(scope);
    default:
      return terminal(`modify does not handle ${scope.request.kind}`);
  }
}
