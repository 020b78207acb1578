import middy from '@middy/core';
import type { Context as LambdaContext, SQSBatchResponse, SQSEvent } from 'aws-lambda';
import type { Concern } from '../config/schema.ts';
import { lazyRuntime } from '../environment.ts';
import type { Runtime } from '../runtime.ts';
import { ANSWER_MARGIN, startJobs } from './batch.ts';
import type { Reconciler } from './context.ts';
import { settleOutcomes } from './settle.ts';

export type QueueHandler = (event: SQSEvent, context: LambdaContext) => Promise<SQSBatchResponse>;

/** The Lambda handler for one concern's queue. */
export function queueHandler(
  concern: Concern,
  reconcile: Reconciler,
  runtime: () => Runtime = lazyRuntime(concern),
): QueueHandler {
  return middy<SQSEvent, unknown>({ timeoutEarlyInMillis: 0 })
    .use(settleOutcomes(runtime, concern))
    .handler(async ({ Records }, lambda) => {
      const finished = new AbortController();
      const timeUp = runtime().clock.sleep(lambda.getRemainingTimeInMillis() - ANSWER_MARGIN, finished.signal);
      const jobs = startJobs(runtime(), concern, reconcile, Records, timeUp);
      void Promise.all(jobs.map((job) => job.outcome)).then(() => finished.abort());
      return jobs;
    }) as QueueHandler;
}
