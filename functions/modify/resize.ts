import { SECOND } from '../../lib/clock.ts';
import { claims } from '../../lib/kube/resources.ts';
import type { LeasedScope } from '../../lib/runtime/lease.ts';
import { done, failed, type Result, requeueAfter } from '../../lib/runtime/result.ts';
import { finishAbandoned } from './abandoned.ts';
import type { Task } from './decide.ts';
import { fingerprintOf, nextTask, tasksOf, withoutFinished } from './decide.ts';
import type { Observed } from './observe.ts';
import { observe, wantsChange } from './observe.ts';
import { perform } from './perform.ts';
import { stateOf } from './scope.ts';
import type { ResizeState } from './state.ts';

/** Enough to repeat an uncertain call, follow the spec in both operations, and meet a conflict or two. */
const MOST_STEPS = 6;
/** No further step is begun after this long, so that a slow call has a whole invocation to end in. */
const STEP_WINDOW = 5 * SECOND;

/** If the entry backed off under an outdated fingerprint, a user's return to that spec would look like a duplicate. */
function underFingerprint(result: Result, tasks: Task[], fingerprint: string): Result {
  return result.kind !== 'done' && fingerprintOf(tasks) !== fingerprint ? requeueAfter(0, result.reason) : result;
}

/**
 * Observes, decides and performs until the claim has what it wants or must wait. `fingerprint` is the lease's, and
 * `known` spares the first step its reads.
 */
export async function resize(scope: LeasedScope<ResizeState>, fingerprint: string, known?: Observed): Promise<Result> {
  const { clock, lease } = scope;
  const began = clock.now();
  let unused = known;
  for (let steps = 0; steps < MOST_STEPS; steps++) {
    const state = stateOf(scope);
    const observed = unused ?? (await observe(scope, state, await scope.kube.get(claims, scope.request)));
    unused = undefined;
    if (!observed) return done;
    if (observed === 'claim gone') return finishAbandoned(scope);
    const tasks = tasksOf(observed, state);
    lease.state = withoutFinished(state, tasks);

    const next = nextTask(tasks, began, clock.now());
    if (next.kind !== 'run') return underFingerprint(next, tasks, fingerprint);
    if (steps > 0 && clock.now() - began > STEP_WINDOW) return requeueAfter(0, 'another step is due');
    const claimStatus = scope.statusOf(claims, observed.claim);
    await perform({ ...scope, observed, claimStatus }, next);
    // A write's answer is the live claim. Any later change to it brings a request of its own.
    if (!wantsChange(claimStatus.object)) return done;
  }
  return failed('the claim keeps changing');
}
