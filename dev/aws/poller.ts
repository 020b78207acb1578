import { DeleteMessageBatchCommand, type Message, ReceiveMessageCommand } from '@aws-sdk/client-sqs';
import type { SQSBatchResponse, SQSRecord } from 'aws-lambda';
import type { SqsEventSource } from '../../deploy/stack/service.ts';
import { MINUTE, SECOND, systemClock } from '../../lib/clock.ts';
import { errorFields } from '../../lib/errors.ts';
import { sqsClient } from '../../lib/hosts/lambda/queues.ts';
import type { Logger } from '../../lib/log.ts';
import type { Invoke } from './lambda.ts';
import type { LocalQueue } from './provision.ts';

/** Short, because a poll that outlives a killed process takes messages that nobody will answer. */
const LONG_POLL_SECONDS = 2;

function toRecord(message: Message, { arn }: LocalQueue): SQSRecord {
  return {
    messageId: message.MessageId ?? '',
    receiptHandle: message.ReceiptHandle ?? '',
    body: message.Body ?? '',
    attributes: message.Attributes as SQSRecord['attributes'],
    messageAttributes: {},
    md5OfBody: message.MD5OfBody ?? '',
    eventSource: 'aws:sqs',
    eventSourceARN: arn,
    awsRegion: arn.split(':')[3] ?? '',
  };
}

/** Lambda's rules: an unreported message is done, and a report that names an unknown one fails the whole batch. */
export function acknowledged(records: SQSRecord[], response: unknown, source: SqsEventSource): SQSRecord[] {
  if (source.functionResponseType !== 'ReportBatchItemFailures') return records;
  const failed = ((response as SQSBatchResponse | null)?.batchItemFailures ?? []).map((item) => item.itemIdentifier);
  if (!failed.every((id) => records.some(({ messageId }) => messageId === id))) return [];
  return records.filter(({ messageId }) => !failed.includes(messageId));
}

/** Stands in for Lambda's event source mapping, until `signal` aborts. */
export async function pollQueue(
  queue: LocalQueue,
  source: SqsEventSource,
  invoke: Invoke,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const client = sqsClient('dev', MINUTE);
  const running = new Set<Promise<void>>();

  const deliver = async (Records: SQSRecord[]): Promise<void> => {
    const finished = acknowledged(Records, await invoke({ Records }), source);
    const Entries = finished.map(({ receiptHandle }, index) => ({ Id: String(index), ReceiptHandle: receiptHandle }));
    if (Entries.length > 0) await client.send(new DeleteMessageBatchCommand({ QueueUrl: queue.url, Entries }));
  };

  const receive = async (): Promise<void> => {
    const command = new ReceiveMessageCommand({
      QueueUrl: queue.url,
      MaxNumberOfMessages: source.batchSize ?? 10,
      WaitTimeSeconds: LONG_POLL_SECONDS,
      MessageSystemAttributeNames: ['All'],
    });
    const { Messages = [] } = await client.send(command, { abortSignal: signal });
    if (Messages.length === 0) return;
    const invocation: Promise<void> = deliver(Messages.map((message) => toRecord(message, queue)))
      .catch((error: unknown) => log.error({ ...errorFields(error) }, 'invocation failed'))
      .finally(() => running.delete(invocation));
    running.add(invocation);
  };

  while (!signal.aborted) {
    if (running.size >= (source.maximumConcurrency ?? 1000)) await Promise.race(running);
    await receive().catch((error: unknown) => {
      if (!signal.aborted) log.warn({ ...errorFields(error) }, 'could not poll the queue');
      return systemClock.sleep(SECOND, signal);
    });
  }
  await Promise.all(running);
}
