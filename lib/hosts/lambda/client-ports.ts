import {
  ChangeMessageVisibilityCommand,
  DeleteMessageCommand,
  GetQueueAttributesCommand,
  type Message,
  ReceiveMessageCommand,
  type SQSClient,
} from '@aws-sdk/client-sqs';
import { awsClientOptions, type ClientOverrides } from '../../aws/clients.ts';
import { errorMessage } from '../../errors.ts';
import type { Table } from '../../ledger/table.ts';
import { lazy } from '../../runtime/memo.ts';
import type { ClientPorts, DeadLetter, QueueAdmin, QueueDepth } from '../ports.ts';
import { decodeMessage } from './message.ts';
import { deadLetterUrl, queueUrl, SQS_BATCH_SIZE, sqsClient, sqsQueues } from './queues.ts';

const HIDDEN_SECONDS = 300;

async function countMessages(sqs: SQSClient, QueueUrl: string): Promise<Omit<QueueDepth, 'deadLetters'>> {
  try {
    const { Attributes } = await sqs.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['All'] }));
    if (!Attributes?.ApproximateNumberOfMessages) throw new Error('SQS gave no count');
    return {
      waiting: Number(Attributes.ApproximateNumberOfMessages),
      inFlight: Number(Attributes.ApproximateNumberOfMessagesNotVisible ?? 0),
      delayed: Number(Attributes.ApproximateNumberOfMessagesDelayed ?? 0),
    };
  } catch (cause) {
    throw new Error(`cannot read the queue ${QueueUrl}: ${errorMessage(cause)}`, { cause });
  }
}

function deadLetterOf(sqs: SQSClient, QueueUrl: string, received: Message): DeadLetter {
  const { Body = '', MessageAttributes, ReceiptHandle } = received;
  const actions = {
    remove: () => sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle })),
    release: () => sqs.send(new ChangeMessageVisibilityCommand({ QueueUrl, ReceiptHandle, VisibilityTimeout: 0 })),
  };
  try {
    const reason = MessageAttributes?.reason?.StringValue ?? 'received too many times';
    return { ...actions, message: decodeMessage(Body), reason };
  } catch (error) {
    return { ...actions, reason: errorMessage(error) };
  }
}

function queueAdmin(sqs: SQSClient, prefix: string): QueueAdmin {
  return {
    ...sqsQueues(sqs, prefix),
    async depth(controller) {
      const [live, dead] = await Promise.all([
        countMessages(sqs, queueUrl(prefix, controller)),
        countMessages(sqs, deadLetterUrl(prefix, controller)),
      ]);
      return { ...live, deadLetters: dead.waiting + dead.inFlight };
    },
    async takeDeadLetters(controller, max) {
      const QueueUrl = deadLetterUrl(prefix, controller);
      const input = {
        QueueUrl,
        MaxNumberOfMessages: SQS_BATCH_SIZE,
        VisibilityTimeout: HIDDEN_SECONDS,
        // Only a long poll asks all of SQS's servers.
        WaitTimeSeconds: 1,
        MessageAttributeNames: ['reason'],
      };
      const byId = new Map<string | undefined, DeadLetter>();
      while (byId.size < max) {
        const { Messages = [] } = await sqs.send(new ReceiveMessageCommand(input));
        if (Messages.length === 0) break;
        for (const message of Messages) byId.set(message.MessageId, deadLetterOf(sqs, QueueUrl, message));
      }
      return [...byId.values()];
    },
  };
}

/** DynamoDB's client loads on first use, so a bridge that nobody scrapes never holds it in memory. */
export function lazyTable(component: string, name: string, overrides?: ClientOverrides): Table {
  const open = lazy(async () => {
    const { openTable } = await import('./table.ts');
    return openTable(name, { ...awsClientOptions(component), ...overrides });
  });
  return {
    get: async (...args) => (await open()).get(...args),
    query: async (...args) => (await open()).query(...args),
    put: async (...args) => (await open()).put(...args),
    update: async (...args) => (await open()).update(...args),
    delete: async (...args) => (await open()).delete(...args),
  };
}

/** Reaches a deployment's queues and ledger from outside its functions. */
export function clientPorts(
  component: string,
  { table, queuePrefix }: { table: string; queuePrefix: string },
  overrides: { sqs?: ClientOverrides; dynamodb?: ClientOverrides } = {},
): ClientPorts {
  return {
    queues: queueAdmin(sqsClient(component, undefined, overrides.sqs), queuePrefix),
    table: lazyTable(component, table, overrides.dynamodb),
  };
}
