import middy from '@middy/core';
import type { Context, SQSBatchResponse, SQSEvent } from 'aws-lambda';
import type { Controller } from '../../runtime/controller.ts';
import type { Reconciler } from '../../runtime/scope.ts';
import { processMessage } from '../../runtime/worker.ts';
import {
  abortAtDeadline,
  acknowledge,
  addRequestId,
  type Batch,
  deduplicate,
  type LambdaRuntime,
  parseMessages,
  publishMetrics,
  receiveCount,
} from './middleware.ts';

export type QueueHandler = (event: SQSEvent, context: Context) => Promise<SQSBatchResponse>;

/**
 * Returns the Lambda handler for a controller's queue. It starts all of a batch's messages, and `acknowledge` awaits
 * them. middy runs the `before` steps from the top down, and then the `after` steps from the bottom up.
 */
export function queueHandler(controller: Controller, reconcile: Reconciler, runtime: LambdaRuntime): QueueHandler {
  const worker = { runtime, controller, reconcile };
  // `abortAtDeadline` takes the place of middy's early timeout.
  const handler = middy<Batch, SQSBatchResponse | undefined>({ timeoutEarlyInMillis: 0 })
    .use(addRequestId(runtime))
    .use(parseMessages(runtime, controller))
    .use(deduplicate())
    .use(abortAtDeadline(runtime))
    .use(publishMetrics(runtime))
    .use(acknowledge(runtime, controller.name))
    .handler(async (batch) => {
      const { items, signal, log } = batch;
      batch.running = items.map(({ message, records }) => {
        const retryTokens = records.map(({ messageId }) => messageId);
        const isRetry = records.some((record) => receiveCount(record) > 1);
        return { message, records, result: processMessage(worker, message, { retryTokens, isRetry, signal, log }) };
      });
      return undefined;
    });
  return (event, context) => handler({ ...event } as Batch, context) as Promise<SQSBatchResponse>;
}
