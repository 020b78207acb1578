import { CreateTableCommand, DynamoDBClient, waitUntilTableExists } from '@aws-sdk/client-dynamodb';
import { CreateQueueCommand, GetQueueAttributesCommand, GetQueueUrlCommand } from '@aws-sdk/client-sqs';
import type { QueueDefinition } from '../../deploy/stack/queues.ts';
import type { Service } from '../../deploy/stack/service.ts';
import { awsClientOptions } from '../../lib/aws/clients.ts';
import { sqsClient } from '../../lib/hosts/lambda/queues.ts';

export interface LocalQueue {
  url: string;
  arn: string;
}

const unless =
  (...names: string[]) =>
  (error: Error): undefined => {
    if (!names.includes(error.name)) throw error;
    return undefined;
  };

export async function ensureTable({ table }: Service): Promise<void> {
  const client = new DynamoDBClient(awsClientOptions('dev'));
  await client.send(new CreateTableCommand(table)).catch(unless('ResourceInUseException'));
  await waitUntilTableExists({ client, minDelay: 0.05, maxDelay: 1, maxWaitTime: 60 }, { TableName: table.TableName });
}

/** Creates the missing queues, and returns all by logical id. One that exists, as on LocalStack, is not changed. */
export async function ensureQueues({ queues }: Service): Promise<Map<string, LocalQueue>> {
  const client = sqsClient('dev');
  const made = new Map<string, LocalQueue>();

  const attributesOf = ({
    VisibilityTimeout = 30,
    RedrivePolicy: policy,
  }: QueueDefinition): Record<string, string> => ({
    VisibilityTimeout: String(VisibilityTimeout),
    ...(policy && {
      RedrivePolicy: JSON.stringify({
        ...policy,
        deadLetterTargetArn: made.get(policy.deadLetterTargetArn['Fn::GetAtt'][0])?.arn,
      }),
    }),
  });

  const deadLettersFirst = Object.entries(queues).toSorted(
    ([, a], [, b]) => Number(Boolean(a.RedrivePolicy)) - Number(Boolean(b.RedrivePolicy)),
  );
  for (const [id, queue] of deadLettersFirst) {
    const { QueueName } = queue;
    const { QueueUrl = '' } =
      (await client.send(new GetQueueUrlCommand({ QueueName })).catch(unless('QueueDoesNotExist'))) ??
      (await client.send(new CreateQueueCommand({ QueueName, Attributes: attributesOf(queue) })));
    const { Attributes } = await client.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['QueueArn'] }));
    made.set(id, { url: QueueUrl, arn: Attributes?.QueueArn ?? '' });
  }
  return made;
}
