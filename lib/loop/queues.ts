import {
  ChangeMessageVisibilityCommand,
  SendMessageBatchCommand,
  SendMessageCommand,
  type SQSClient,
} from '@aws-sdk/client-sqs';
import { SECOND } from '../clock.ts';
import type { Concern } from '../config/schema.ts';
import { encodeMessage, type Message } from './message.ts';

export type Outgoing = Message & { delayMs?: number };

export interface Queues {
  /** Throws unless every message was accepted. Some may have been. */
  send(concern: Concern, messages: readonly Outgoing[]): Promise<void>;
  /** Hides a received message. It comes back after `ms`, provided that the batch reports it as failed. */
  defer(concern: Concern, receiptHandle: string, ms: number): Promise<void>;
  deadLetter(concern: Concern, body: string, reason: string): Promise<void>;
}

export const SQS_BATCH_SIZE = 10;
const MAX_DELAY_SECONDS = 900;
const MAX_VISIBILITY_SECONDS = 6 * 3600;

export const queueUrl = (prefix: string, concern: Concern): string => `${prefix}${concern}`;
export const deadLetterUrl = (prefix: string, concern: Concern): string => `${prefix}${concern}-dead`;

const seconds = (ms: number, max: number): number => Math.min(max, Math.max(0, Math.ceil(ms / SECOND)));

export function sqsQueues(client: SQSClient, urlPrefix: string): Queues {
  return {
    async send(concern, messages) {
      for (let start = 0; start < messages.length; start += SQS_BATCH_SIZE) {
        const Entries = messages.slice(start, start + SQS_BATCH_SIZE).map((message, index) => ({
          Id: String(index),
          MessageBody: encodeMessage(message),
          DelaySeconds: seconds(message.delayMs ?? 0, MAX_DELAY_SECONDS),
        }));
        const command = new SendMessageBatchCommand({ QueueUrl: queueUrl(urlPrefix, concern), Entries });
        const [failure] = (await client.send(command)).Failed ?? [];
        if (failure) throw new Error(`SQS refused a message for ${concern}: ${failure.Code}`);
      }
    },

    async defer(concern, ReceiptHandle, ms) {
      const input = { ReceiptHandle, VisibilityTimeout: seconds(ms, MAX_VISIBILITY_SECONDS) };
      await client.send(new ChangeMessageVisibilityCommand({ QueueUrl: queueUrl(urlPrefix, concern), ...input }));
    },

    async deadLetter(concern, MessageBody, reason) {
      const input = { MessageBody, MessageAttributes: { reason: { DataType: 'String', StringValue: reason } } };
      await client.send(new SendMessageCommand({ QueueUrl: deadLetterUrl(urlPrefix, concern), ...input }));
    },
  };
}
