import type { MergePatch } from '../../lib/kube/client.ts';
import type { Claim } from '../../lib/kube/objects.ts';
import type { StatusWriter } from '../../lib/kube/status-writer.ts';
import type { LeasedScope } from '../../lib/runtime/lease.ts';
import { nextBackoff, type RetryKind, type Task } from './decide.ts';
import type { Observed } from './observe.ts';
import type { ResizeState } from './state.ts';
import type { StatusChange } from './status.ts';

const FAILURE_REASONS = { modify: 'VolumeModifyFailed', expand: 'VolumeResizeFailed' };

/** The scope of one step, with what was observed for that step. */
export interface ModifyScope extends LeasedScope<ResizeState> {
  observed: Observed;
  claimStatus: StatusWriter<Claim>;
}

export const stateOf = ({ lease }: LeasedScope<ResizeState>): ResizeState => lease.state ?? {};

/** Changes the state in memory. The next checkpoint, or the end of the lease, writes it to the ledger. */
export function updateState(scope: ModifyScope, changes: ResizeState): void {
  const { name, uid } = scope.observed.pv.metadata;
  scope.lease.state = { ...stateOf(scope), volume: name, volumeUid: uid, ...changes };
}

function patchUnderLease({ lease, clock }: ModifyScope, change: StatusChange, claim: Claim): MergePatch {
  lease.assertHeld();
  return change(claim, clock.now());
}

/** Writes a decision to the claim's status. It conflicts if the claim has changed since the decision was made. */
export async function writeDecision(scope: ModifyScope, change: StatusChange): Promise<void> {
  await scope.claimStatus.patch(patchUnderLease(scope, change, scope.claimStatus.object));
}

/** Writes the driver's answer to the claim's status. The answer is true whatever the user has asked for since. */
export async function writeAnswer(scope: ModifyScope, change: StatusChange): Promise<void> {
  await scope.claimStatus.update((live) => patchUnderLease(scope, change, live));
}

/** Makes the task's operation wait before its next try, and records why on the claim. */
export function backOff(scope: ModifyScope, task: Task, reason: string, retry: RetryKind = 'backoff'): Promise<void> {
  const { clock, random, observed, recorder } = scope;
  const backoff = nextBackoff(task, { reason, retry, now: clock.now(), jitter: random() }, observed.settings);
  updateState(scope, { waits: { ...stateOf(scope).waits, [task.operation]: backoff } });
  return recorder.warning(FAILURE_REASONS[task.operation], reason);
}
