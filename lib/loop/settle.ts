import type { MiddlewareObj } from '@middy/core';
import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { backoffDelay, DEFAULT_BACKOFF } from '../backoff.ts';
import type { Concern } from '../config/schema.ts';
import { errorMessage } from '../errors.ts';
import type { Runtime } from '../runtime.ts';
import type { Job, Poison } from './batch.ts';
import type { Outcome } from './outcome.ts';

/**
 * Waits use up receives too, and the queues dead-letter a message at 1,000. One that has only ever been deferred
 * is let go before that: the sweep finds its work again, in the ledger or in the cluster.
 */
const RETIRE_AT_RECEIVES = 900;
/**
 * A failure that no ledger entry paces has no one sleeper, and each sweep adds a message for it. So that these do
 * not pile up, each is let go once its backoff has slowed to the sweep's own pace.
 */
const RETIRE_UNPACED_AT_RECEIVES = 10;

const LOG_LEVELS = { done: 'info', wait: 'info', retry: 'warn', stop: 'warn', poison: 'error' } as const;

/** Gives the id of the job's message that must stay in the queue, if one must. */
async function settle(
  { queues, random }: Runtime,
  concern: Concern,
  { records, log }: Job,
  outcome: Outcome | Poison,
): Promise<string | undefined> {
  if (outcome.kind === 'done' || outcome.kind === 'stop') return undefined;
  const keep = outcome.kind === 'wait' ? outcome.keep : undefined;
  const record = records.find(({ messageId }) => messageId === keep) ?? records[0];
  const receives = Number(record.attributes.ApproximateReceiveCount);
  try {
    if (outcome.kind === 'poison') {
      await queues.deadLetter(concern, record.body, outcome.reason);
      return undefined;
    }
    if (receives >= (outcome.ms === undefined ? RETIRE_UNPACED_AT_RECEIVES : RETIRE_AT_RECEIVES)) return undefined;
    await queues.defer(concern, record.receiptHandle, outcome.ms ?? backoffDelay(DEFAULT_BACKOFF, receives, random()));
  } catch (error) {
    log.warn({ error: errorMessage(error) }, "the message will return after the queue's own visibility timeout");
  }
  return record.messageId;
}

/** Turns the handler's jobs into visibility changes, dead letters, logs, metrics and the partial batch reply. */
export function settleOutcomes(runtime: () => Runtime, concern: Concern): MiddlewareObj<SQSEvent, unknown> {
  return {
    async after(request) {
      const counts = { Done: 0, Waits: 0, Retries: 0, Stops: 0, Poison: 0 };
      const metric = { done: 'Done', wait: 'Waits', retry: 'Retries', stop: 'Stops', poison: 'Poison' } as const;
      // Each job settles as it ends, so that a slow key does not stretch its neighbours' backoff.
      const kept = await Promise.all(
        (request.response as Job[]).map(async (job) => {
          const outcome = await job.outcome;
          const { kind, ...detail } = outcome;
          counts[metric[kind]]++;
          job.log[LOG_LEVELS[kind]]({ outcome: kind, ...detail }, 'reconciled');
          return settle(runtime(), concern, job, outcome);
        }),
      );
      runtime().metrics(counts);
      request.response = {
        batchItemFailures: kept.flatMap((itemIdentifier) => (itemIdentifier ? [{ itemIdentifier }] : [])),
      } satisfies SQSBatchResponse;
    },
  };
}
