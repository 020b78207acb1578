import { setMaxListeners } from 'node:events';
import type { MiddlewareObj } from '@middy/core';
import type { SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { SECOND } from '../../clock.ts';
import { errorFields, errorMessage, InputError } from '../../errors.ts';
import type { Logger } from '../../log.ts';
import { backoffDelay, DEFAULT_BACKOFF } from '../../runtime/backoff.ts';
import type { Controller } from '../../runtime/controller.ts';
import type { Runtime } from '../../runtime/ports.ts';
import { fromStoredKey, type Message, mergeRequests, queueKey } from '../../runtime/request.ts';
import type { Result } from '../../runtime/result.ts';
import { decodeMessage } from './message.ts';
import type { SqsQueues } from './queues.ts';

export type LambdaRuntime = Runtime & { queues: SqsQueues };

/** A record that no retry can make sense of. */
interface Poison {
  record: SQSRecord;
  reason: string;
}

/** One message, with all the batch's records that carry it. */
interface WorkItem {
  message: Message;
  records: [SQSRecord, ...SQSRecord[]];
}

/** `result` never rejects. */
type RunningItem = WorkItem & { result: Promise<Result> };

/** Lambda's SQS event, with the fields that the middleware and the handler add to it. */
export interface Batch extends SQSEvent {
  /** From `addRequestId`. */
  log: Logger;
  /** From `parseMessages`. */
  items: WorkItem[];
  poison: Poison[];
  /** From `abortAtDeadline`. */
  signal: AbortSignal;
  /** From the handler. */
  running: RunningItem[];
}

type Middleware = MiddlewareObj<Batch, SQSBatchResponse | undefined>;

export const receiveCount = ({ attributes }: SQSRecord): number => Number(attributes.ApproximateReceiveCount);

/** Puts Lambda's request id on every line that the batch logs. */
export const addRequestId = (runtime: Runtime): Middleware => ({
  before({ event, context }) {
    event.log = runtime.log.child({ requestId: context.awsRequestId });
  },
});

function parse({ config }: Runtime, { taskKinds }: Controller, { body }: SQSRecord): Message {
  const { cluster, hops, ...stored } = decodeMessage(body);
  if (!config.clusters.has(cluster)) throw new InputError(`message: no cluster "${cluster}" is configured`);
  return { ...fromStoredKey(stored, taskKinds), cluster, hops };
}

/** Sorts the batch's records into work items and poison, so that a bad record stops no other. */
export const parseMessages = (runtime: Runtime, controller: Controller): Middleware => ({
  before({ event }) {
    event.items = [];
    event.poison = [];
    for (const record of event.Records) {
      try {
        event.items.push({ message: parse(runtime, controller, record), records: [record] });
      } catch (error) {
        const reason = errorMessage(error);
        event.log.error({ messageId: record.messageId, outcome: 'poison', reason }, 'reconciled');
        event.poison.push({ record, reason });
      }
    }
  },
});

/** Merges the work items that name the same object, so that the object is reconciled once for all of them. */
export const deduplicate = (): Middleware => ({
  before({ event }) {
    const groups = Map.groupBy(event.items, ({ message }) => `${message.cluster} ${queueKey(message)}`);
    event.items = [...groups.values()].map((items) =>
      items.reduce((first, next) => ({
        message: mergeRequests(first.message, next.message),
        records: [...first.records, ...next.records],
      })),
    );
  },
});

/** The time that is kept for deferring the unfinished messages and answering Lambda. */
const ANSWER_MARGIN = 5 * SECOND;

/**
 * Gives the batch a signal that aborts shortly before Lambda's timeout. An invocation that timed out would hide all
 * its messages, the finished ones too, for the queue's whole visibility timeout.
 */
export function abortAtDeadline({ clock }: Runtime): Middleware {
  const timers = new WeakMap<Batch, AbortController>();
  const stopTimer = ({ event }: { event: Batch }): void => timers.get(event)?.abort();
  return {
    before({ event, context }) {
      const [deadline, timer] = [new AbortController(), new AbortController()];
      // Every read of every attempt listens to this signal.
      setMaxListeners(0, deadline.signal);
      event.signal = deadline.signal;
      timers.set(event, timer);
      const elapsed = clock.sleep(context.getRemainingTimeInMillis() - ANSWER_MARGIN, timer.signal);
      void elapsed.then(() => timer.signal.aborted || deadline.abort(new Error('the invocation ran out of time')));
    },
    after: stopTimer,
    onError: stopTimer,
  };
}

const METRIC_NAMES = { done: 'Done', requeue: 'Waits', error: 'Retries', terminal: 'Stops' } as const;

/** Publishes how many of the batch's requests ended in each way. A wait is not counted as a failure. */
export const publishMetrics = (runtime: Runtime): Middleware => ({
  async after({ event: { running, poison } }) {
    // CloudWatch bills a metric for each hour in which it gets a value, and probes come all day.
    const counted = running.filter(({ message }) => message.type !== 'probe');
    if (counted.length + poison.length === 0) return;
    const counts = { Done: 0, Waits: 0, Retries: 0, Stops: 0, Poison: poison.length };
    for (const { kind } of await Promise.all(counted.map(({ result }) => result))) counts[METRIC_NAMES[kind]]++;
    runtime.metrics(counts);
  },
});

/**
 * Each wait uses up a receive, and the queues dead-letter a message at 1,000 receives. A message is dropped before
 * that. The sweep then finds its work again, in the ledger or in the cluster.
 */
const MAX_RECEIVES = 900;
/**
 * A failure outside a lease has no stored backoff, and each sweep adds another message for it. So that they do not pile
 * up, each is dropped once it has slowed to the sweep's pace.
 */
const MAX_RECEIVES_OUTSIDE_LEASE = 10;

function warnOfSlowReturn(log: Logger, { messageId }: SQSRecord, error: unknown): void {
  log.warn({ messageId, ...errorFields(error) }, "the message will return after the queue's own visibility timeout");
}

/** Hides one of the item's records until its retry is due, and returns its id. Returns undefined if none stays. */
async function deferRetry(
  { queues, random }: LambdaRuntime,
  controller: string,
  item: RunningItem,
  log: Logger,
): Promise<string | undefined> {
  const result = await item.result;
  if (result.kind === 'done' || result.kind === 'terminal') return undefined;
  const token = result.kind === 'requeue' ? result.retryToken : undefined;
  const record = item.records.find(({ messageId }) => messageId === token) ?? item.records[0];
  const receives = receiveCount(record);
  if (receives >= (result.after === undefined ? MAX_RECEIVES_OUTSIDE_LEASE : MAX_RECEIVES)) return undefined;
  const after = result.after ?? DEFAULT_BACKOFF;
  const delay = typeof after === 'number' ? after : backoffDelay(after, receives, random());
  await queues.defer(controller, record.receiptHandle, delay).catch((error) => warnOfSlowReturn(log, record, error));
  return record.messageId;
}

/** Returns the record's id if it could not be moved, and so must stay in its queue. */
async function deadLetter(
  { queues }: LambdaRuntime,
  controller: string,
  { record, reason }: Poison,
  log: Logger,
): Promise<string | undefined> {
  try {
    await queues.deadLetter(controller, record.body, reason);
    return undefined;
  } catch (error) {
    warnOfSlowReturn(log, record, error);
    return record.messageId;
  }
}

/**
 * Turns the results into SQS calls and Lambda's partial batch response. Lambda deletes every message that the response
 * does not name. Each item is handled as it ends, so a slow object does not lengthen the backoff of the others.
 */
export const acknowledge = (runtime: LambdaRuntime, controller: string): Middleware => ({
  async after(request) {
    const { running, poison, log } = request.event;
    const staying = await Promise.all([
      ...poison.map((each) => deadLetter(runtime, controller, each, log)),
      ...running.map((item) => deferRetry(runtime, controller, item, log)),
    ]);
    request.response = { batchItemFailures: staying.flatMap((id) => (id ? [{ itemIdentifier: id }] : [])) };
  },
});
