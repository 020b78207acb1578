import type { Code } from '../../lib/backends/backend.ts';
import type { DriverSettings } from '../../lib/config/driver.ts';
import { digest } from '../../lib/digest.ts';
import { backoffDelay, inputBackoff } from '../../lib/runtime/backoff.ts';
import { done, failed, type Result, requeueAfter } from '../../lib/runtime/result.ts';
import { type ExpandStep, expandStep, expansionUncertain, sizesOf } from './expansion.ts';
import { classStatusOf, type ModifyStep, modificationUncertain, modifyStep } from './modification.ts';
import type { Observed } from './observe.ts';
import type { Operation, OperationBackoff, ResizeState } from './state.ts';

/** What one of the two operations, modifying or expanding, has to do next. */
export interface Task {
  operation: Operation;
  step: ModifyStep | ExpandStep;
  /** A digest of the claim's spec and the step's target. A backoff ends as soon as it changes. */
  specHash: string;
  /** The operation's last call may still be running. */
  uncertain: boolean;
  /** From the last failure under this `specHash`. */
  backoff?: OperationBackoff;
}

export interface Run {
  kind: 'run';
  task: Task;
  /** The other operation's task, which may share the call where the backend can do both at once. */
  companion?: Task;
  /** The other operation's task, which waits for this one's answer. */
  blocked?: Task;
}

/** Expansion comes first: a class's values may be allowed only at the new size. */
export function tasksOf(observed: Observed, state: ResizeState): Task[] {
  const { claim } = observed;
  const { spec } = classStatusOf(claim);
  const task = (operation: Operation, step: Task['step'] | undefined, uncertain: boolean, wanted: unknown): Task[] => {
    const specHash = digest(wanted);
    const last = state.waits?.[operation];
    const backoff = last?.specHash === specHash ? last : undefined;
    return step ? [{ operation, step, specHash, uncertain, backoff }] : [];
  };
  const modify = modifyStep(observed, state.modify);
  const expand = expandStep(observed, state.expand);
  const size = [String(sizesOf(claim).requested), expand && 'bytes' in expand ? String(expand.bytes) : expand?.kind];
  const attributes = [spec, modify?.kind === 'modify' ? modify.to.metadata.uid : modify?.kind];
  return [
    ...task('expand', expand, expansionUncertain(claim, state.expand), size),
    ...task('modify', modify, modificationUncertain(claim, state.modify), attributes),
  ];
}

export const fingerprintOf = (tasks: Task[]): string => digest(tasks.map(({ specHash }) => specHash));

const callsDriver = ({ step }: Task): boolean => step.kind === 'modify' || step.kind === 'expand';

/** Waits for the backoff that ends first. A task that makes no call is waiting for a user, and has not failed. */
function untilNextTask(tasks: Task[], now: number): Result {
  const [next] = tasks.toSorted((a, b) => (a.backoff?.until ?? 0) - (b.backoff?.until ?? 0));
  if (!next?.backoff) return done;
  const { until, reason } = next.backoff;
  const after = Math.max(0, until - now);
  return callsDriver(next) ? failed(reason, { after }) : requeueAfter(after, reason);
}

/**
 * Returns the task to run, or the attempt's result if none was due when the attempt `began`. While one operation's call
 * may still be running, the other makes none, so the two never overlap at the driver.
 */
export function nextTask(tasks: Task[], began: number, now: number): Run | Result {
  const anyUncertain = tasks.some(({ uncertain }) => uncertain);
  const blocked = tasks.find((task) => anyUncertain && !task.uncertain && callsDriver(task));
  const free = tasks.filter((task) => task !== blocked);
  const isDue = ({ backoff }: Task): boolean => !backoff || backoff.until <= began;

  const task = free.find(isDue);
  if (!task) return untilNextTask(free, now);
  const companion = free.find(
    (other) => other !== task && callsDriver(other) && (isDue(other) || !other.backoff?.infeasible),
  );
  return { kind: 'run', task, companion, blocked: blocked ?? companion };
}

/** Returns `state` without the operations that have nothing left to do. */
export function withoutFinished(state: ResizeState, tasks: Task[]): ResizeState {
  const kept: ResizeState = { volume: state.volume, volumeUid: state.volumeUid, waits: {} };
  for (const { operation, backoff } of tasks) {
    Object.assign(kept, { [operation]: state[operation], waits: { ...kept.waits, [operation]: backoff } });
  }
  return kept;
}

/**
 * How soon a failed task is tried again. `precheck` is for a failure before any call. It is retried often, because no
 * watch event tells of a corrected Secret or of a driver that is back.
 */
export type RetryKind = 'backoff' | 'infeasible' | 'precheck';

export function nextBackoff(
  { specHash, backoff: last }: Task,
  { reason, retry, now, jitter }: { reason: string; retry: RetryKind; now: number; jitter: number },
  { backoff, infeasibleRetry }: DriverSettings,
): OperationBackoff {
  const common = { specHash, reason: reason.slice(0, 1024), infeasible: retry === 'infeasible' };
  if (retry === 'precheck') {
    const precheckFailures = (last?.precheckFailures ?? 0) + 1;
    const until = now + backoffDelay(inputBackoff(backoff), precheckFailures, jitter);
    return { ...common, failures: last?.failures ?? 0, precheckFailures, until };
  }
  const failures = (last?.failures ?? 0) + 1;
  const delay = retry === 'infeasible' ? infeasibleRetry : backoffDelay(backoff, failures, jitter);
  return { ...common, failures, until: now + delay };
}

type Severity =
  /** The call may still be running. The same target is repeated until the driver gives another kind of answer. */
  | 'non-final'
  /** The call has ended, perhaps half done. */
  | 'final'
  /** The driver refuses the target, so repeating the call soon would not help. */
  | 'infeasible';

const NON_FINAL: Code[] = ['Canceled', 'DeadlineExceeded', 'Unavailable', 'ResourceExhausted', 'Aborted'];
const INFEASIBLE: Record<Operation, Code[]> = {
  modify: ['InvalidArgument'],
  expand: ['InvalidArgument', 'OutOfRange', 'NotFound'],
};

export function severityOf(operation: Operation, code: Code): Severity {
  if (NON_FINAL.includes(code)) return 'non-final';
  return INFEASIBLE[operation].includes(code) ? 'infeasible' : 'final';
}
