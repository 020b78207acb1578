import { sidecarReplacedBy } from '../adoption/election.ts';
import { MINUTE } from '../clock.ts';
import { isOffIn } from '../config/schema.ts';
import { errorFields, errorMessage } from '../errors.ts';
import { isConflict, isThrottled, NoAnswerError, retryOnConflict } from '../kube/errors.ts';
import type { Logger } from '../log.ts';
import { abortable } from '../timeouts.ts';
import type { Controller } from './controller.ts';
import { lazy } from './memo.ts';
import type { Runtime } from './ports.ts';
import { describeKey, type Message, type Probe, type Renewal, type Request, toStoredKey } from './request.ts';
import { done, failedWith, type Result } from './result.ts';
import { createScope, type Reconciler, type Scope } from './scope.ts';

const CONFLICT_RERUNS = 3;
/** A longer chain of requests may be a loop. It goes on at the sweep's pace, so it loses nothing and costs little. */
const MAX_UNDELAYED_HOPS = 16;

/** No pod waits for a renewal, so a cold start does not load it. */
export const loadRenewal = lazy(() => import('../adoption/renew.ts'));

/** A controller whose reconciler has been loaded, with the runtime that it works in. */
export interface Worker {
  runtime: Runtime;
  controller: Controller;
  reconcile: Reconciler;
}

/** What a host tells the runtime about one attempt at a message. */
export interface Attempt {
  /**
   * One token for each copy of the message that this attempt serves, which the copy keeps when it is delivered again.
   * The ledger remembers the first as the copy that waits out a backoff, and the others are dropped as duplicates. A
   * queue that holds each `queueKey` only once can always give the same token.
   */
  retryTokens: readonly string[];
  /** The message has been delivered before. */
  isRetry: boolean;
  /** Aborts when the attempt's time is up. */
  signal: AbortSignal;
  log: Logger;
}

/** An error that the reconciler did not handle becomes an Event, unless the API server is unlikely to accept one. */
async function reportFailure(scope: Scope<unknown, Request | Renewal>, error: unknown): Promise<void> {
  const { controller, request, recorder, signal } = scope;
  const apiServerBusy = isConflict(error) || isThrottled(error) || error instanceof NoAnswerError;
  if (('deleted' in request && request.deleted) || signal.aborted || apiServerBusy) return;
  const message = `${controller.name} failed, and will try again: ${errorMessage(error)}`;
  await recorder.warning('ReconcileFailed', message, { single: true });
}

async function reconcileMessage(
  { runtime, controller, reconcile }: Worker,
  { cluster: clusterName, hops = 0, ...request }: Message<Request | Renewal>,
  { isRetry, ...attempt }: Attempt,
): Promise<Result> {
  if (isOffIn(runtime.config, clusterName, controller.name)) return done;
  const cluster = await runtime.cluster(clusterName);
  const enqueue = (requests: readonly Request[]): Promise<void> => {
    const delayMs = hops < MAX_UNDELAYED_HOPS ? 0 : MINUTE;
    const messages = requests.map((each) => ({ ...each, cluster: clusterName, hops: hops + 1, delayMs }));
    return runtime.queues.send(controller.name, messages);
  };
  const scope = createScope(cluster, controller, { ...attempt, request, enqueue });
  const run = async (): Promise<Result> => {
    // Only a controller that declares `taskKinds` is sent tasks, and its reconciler takes them.
    if (request.type !== 'renewal') return reconcile(scope as Scope);
    const sidecar = sidecarReplacedBy(controller);
    return sidecar ? (await loadRenewal()).renewLease({ ...scope, request }, sidecar) : done;
  };
  try {
    return await retryOnConflict(CONFLICT_RERUNS, run);
  } catch (error) {
    // Most failures pass with the first retry, and are not worth an Event.
    if (isRetry) await reportFailure(scope, error);
    throw error;
  }
}

/** A probe is not retried: the next sweep sends another, and reports a controller that stays silent. */
async function answerProbe(worker: Worker, probe: Message<Probe>, { log, signal }: Attempt): Promise<Result> {
  try {
    // No claim waits for a probe, so its code is left out of a cold start.
    const { runProbe } = await import('../health/run-probe.ts');
    await runProbe(worker.runtime, worker.controller, probe, signal);
  } catch (error) {
    log.error({ cluster: probe.cluster, ...errorFields(error) }, 'could not answer the probe');
  }
  return done;
}

/** How each kind of result is logged. Users' log queries go by `outcome`. */
const LOG_LINES = {
  done: { outcome: 'done', level: 'info' },
  requeue: { outcome: 'wait', level: 'info' },
  error: { outcome: 'retry', level: 'warn' },
  terminal: { outcome: 'stop', level: 'warn' },
} as const;

function logResult(log: Logger, result: Result): void {
  const { outcome, level } = LOG_LINES[result.kind];
  const reason = 'reason' in result ? result.reason : undefined;
  const ms = 'after' in result && typeof result.after === 'number' ? result.after : undefined;
  const error = result.kind === 'error' && result.cause !== undefined ? errorFields(result.cause) : {};
  log[level]({ outcome, reason, ms, ...error }, 'reconciled');
}

/**
 * A host calls this for each message that it takes from a controller's queue, and requeues or drops the message as the
 * result says. It never rejects: a reconcile that throws, or is unfinished when `signal` aborts, returns an error result.
 */
export async function processMessage(worker: Worker, message: Message, attempt: Attempt): Promise<Result> {
  if (message.type === 'probe') return answerProbe(worker, message, attempt);
  const key = toStoredKey(message);
  const log = attempt.log.child({ cluster: message.cluster, key: describeKey(key), uid: key.uid });
  const reconcile = (): Promise<Result> => reconcileMessage(worker, message, { ...attempt, log });
  const result = await abortable(reconcile, attempt.signal).catch(failedWith);
  logResult(log, result);
  return result;
}
