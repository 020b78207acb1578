import { abortable } from '../abortable.ts';
import { sidecarLeases, sidecarReplacedBy } from '../adoption/election.ts';
import { renewLease } from '../adoption/renew.ts';
import { MINUTE } from '../clock.ts';
import { isOffIn } from '../config/schema.ts';
import { errorMessage } from '../errors.ts';
import { isConflict, isThrottled, NoAnswerError } from '../kube/errors.ts';
import type { Logger } from '../log.ts';
import type { Controller } from './controller.ts';
import type { Attempt, Batch, WorkItem } from './middleware/batch.ts';
import type { Runtime } from './ports.ts';
import { describeKey, type Request } from './request.ts';
import { done, failedWith, type Result } from './result.ts';
import { createScope, type Reconciler, type Scope } from './scope.ts';

const CONFLICT_RERUNS = 3;
/** A longer chain of requests may be a loop. It goes on at the sweep's pace, so it loses nothing and costs little. */
const MOST_PROMPT_HOPS = 16;

/** A controller whose reconciler has been loaded, with the runtime that it works in. */
export interface Worker {
  runtime: Runtime;
  controller: Controller;
  reconcile: Reconciler;
}

async function rerunOnConflict(run: () => Promise<Result>, reruns = CONFLICT_RERUNS): Promise<Result> {
  try {
    return await run();
  } catch (error) {
    if (reruns === 0 || !isConflict(error)) throw error;
    return rerunOnConflict(run, reruns - 1);
  }
}

/** An error that no reconciler foresaw becomes an Event, unless the API server is in no state to take one. */
async function reportFailure({ controller, request, recorder, signal }: Scope, error: unknown): Promise<void> {
  const apiServerBusy = isConflict(error) || isThrottled(error) || error instanceof NoAnswerError;
  if (request.deleted || signal.aborted || apiServerBusy) return;
  const message = `${controller.name} failed, and will try again: ${errorMessage(error)}`;
  await recorder.warning('ReconcileFailed', message, { single: true });
}

async function reconcileItem(
  { runtime, controller, reconcile }: Worker,
  { message: { cluster: clusterName, hops = 0, ...request }, records }: WorkItem,
  signal: AbortSignal,
  log: Logger,
): Promise<Result> {
  if (isOffIn(runtime.config, clusterName, controller.name)) return done;
  const cluster = await runtime.cluster(clusterName);
  const enqueue = (requests: readonly Request[]): Promise<void> => {
    const delayMs = hops < MOST_PROMPT_HOPS ? 0 : MINUTE;
    const messages = requests.map((each) => ({ ...each, cluster: clusterName, hops: hops + 1, delayMs }));
    return runtime.queues.send(controller.name, messages);
  };
  const messageIds = records.map(({ messageId }) => messageId);
  const scope = createScope(cluster, controller, { request, messageIds, signal, log, enqueue });
  const renewed = request.kind === sidecarLeases.kind && sidecarReplacedBy(controller);
  try {
    return await rerunOnConflict(() => (renewed ? renewLease(scope, renewed) : reconcile(scope)));
  } catch (error) {
    // Most failures pass with the first retry, and are not worth an Event.
    const repeated = records.some(({ attributes }) => Number(attributes.ApproximateReceiveCount) > 1);
    if (repeated) await reportFailure(scope, error);
    throw error;
  }
}

/** Begins to reconcile a work item. An attempt that throws, or is unfinished at the batch's deadline, has failed. */
export function startAttempt(worker: Worker, item: WorkItem, batch: Batch): Attempt {
  const { message } = item;
  const log = batch.log.child({ cluster: message.cluster, key: describeKey(message), uid: message.uid });
  const result = abortable(() => reconcileItem(worker, item, batch.signal, log), batch.signal);
  return { ...item, log, result: result.catch((error: unknown) => failedWith(error)) };
}
