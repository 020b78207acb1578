import {
  ChangeMessageVisibilityCommand,
  SendMessageBatchCommand,
  SendMessageCommand,
  SQSClient,
} from '@aws-sdk/client-sqs';
import { awsClientOptions, type ClientOverrides } from '../../aws/clients.ts';
import { SECOND } from '../../clock.ts';
import { digest } from '../../digest.ts';
import type { Queues } from '../../runtime/ports.ts';
import { type Message, toStoredKey } from '../../runtime/request.ts';
import { encodeMessage } from './message.ts';

export interface SqsQueues extends Queues {
  /** Hides a received message. It comes back after `ms`, provided that the batch reports it as failed. */
  defer(controller: string, receiptHandle: string, ms: number): Promise<void>;
  deadLetter(controller: string, body: string, reason: string): Promise<void>;
}

export const SQS_BATCH_SIZE = 10;
const MAX_GROUP_ID_LENGTH = 128;
const MAX_DELAY_SECONDS = 900;
const MAX_VISIBILITY_SECONDS = 6 * 3600;

export const queueUrl = (prefix: string, controller: string): string => `${prefix}${controller}`;
export const deadLetterUrl = (prefix: string, controller: string): string => `${prefix}${controller}-dead`;

const seconds = (ms: number, max: number): number => Math.min(max, Math.max(0, Math.ceil(ms / SECOND)));

/**
 * On a standard queue, a group id orders nothing. It names a tenant, and SQS serves the quiet tenants first while a
 * busy one has a backlog. An id has at most 128 characters, and a cluster's name and a namespace can have 163.
 */
function tenantOf(message: Message): string {
  const id = `${message.cluster}/${toStoredKey(message).namespace}`;
  return id.length <= MAX_GROUP_ID_LENGTH ? id : digest(id);
}

/**
 * Lambda's loop detection counts invocations by the trace header, and stops the 17th of a chain. One invocation has one
 * header for its whole batch, so a message could inherit an unrelated message's count. This client sends no such header.
 */
export function sqsClient(component: string, requestTimeout?: number, overrides?: ClientOverrides): SQSClient {
  const options = { ...awsClientOptions(component, requestTimeout), ...overrides };
  const client = new SQSClient({ ...options, useQueueUrlAsEndpoint: false });
  client.middlewareStack.removeByTag('RECURSION_DETECTION');
  return client;
}

export function sqsQueues(client: SQSClient, urlPrefix: string): SqsQueues {
  return {
    async send(controller, messages) {
      for (let start = 0; start < messages.length; start += SQS_BATCH_SIZE) {
        const Entries = messages.slice(start, start + SQS_BATCH_SIZE).map((message, index) => ({
          Id: String(index),
          MessageBody: encodeMessage(message),
          MessageGroupId: tenantOf(message),
          DelaySeconds: seconds(message.delayMs ?? 0, MAX_DELAY_SECONDS),
        }));
        const command = new SendMessageBatchCommand({ QueueUrl: queueUrl(urlPrefix, controller), Entries });
        const [failure] = (await client.send(command)).Failed ?? [];
        if (failure) throw new Error(`SQS refused a message for ${controller}: ${failure.Code}`);
      }
    },

    async defer(controller, ReceiptHandle, ms) {
      const input = { ReceiptHandle, VisibilityTimeout: seconds(ms, MAX_VISIBILITY_SECONDS) };
      await client.send(new ChangeMessageVisibilityCommand({ QueueUrl: queueUrl(urlPrefix, controller), ...input }));
    },

    async deadLetter(controller, MessageBody, reason) {
      const input = { MessageBody, MessageAttributes: { reason: { DataType: 'String', StringValue: reason } } };
      await client.send(new SendMessageCommand({ QueueUrl: deadLetterUrl(urlPrefix, controller), ...input }));
    },
  };
}
