import { GetQueueAttributesCommand, type SQSClient } from '@aws-sdk/client-sqs';
import { enabledControllers } from '../../functions/index.ts';
import { awsClientOptions, sqsClient } from '../../lib/aws/clients.ts';
import { SECOND } from '../../lib/clock.ts';
import type { ClusterSettings } from '../../lib/config/schema.ts';
import { type HealthReport, readReport } from '../../lib/health/report.ts';
import { deadLetterUrl, queueUrl } from '../../lib/hosts/lambda/queues.ts';
import type { Table } from '../../lib/ledger/table.ts';

/** SQS's estimates, for all of the deployment's clusters together. */
export type QueueDepth = Record<'waiting' | 'in_flight' | 'delayed' | 'dead', number>;

/** Where the figures about the rest of Stowage come from. Each read costs the same, whatever the cluster's size. */
export interface Sources {
  /** Undefined if no sweep has left one. */
  report(): Promise<HealthReport | undefined>;
  /** By controller. */
  queues: Map<string, () => Promise<QueueDepth>>;
}

export interface SourceOptions {
  cluster: string;
  settings: ClusterSettings;
  table: string;
  queuePrefix: string;
}

const REQUEST_TIMEOUT = 5 * SECOND;

/** A bridge that nobody scrapes never loads DynamoDB's client. */
async function openTable(name: string): Promise<Table> {
  const [{ DynamoDBClient }, { dynamoTable }] = await Promise.all([
    import('@aws-sdk/client-dynamodb'),
    import('../../lib/hosts/lambda/table.ts'),
  ]);
  return dynamoTable(new DynamoDBClient(awsClientOptions('bridge', REQUEST_TIMEOUT)), name);
}

async function countMessages(sqs: SQSClient, QueueUrl: string): Promise<Omit<QueueDepth, 'dead'>> {
  const { Attributes } = await sqs.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['All'] }));
  if (!Attributes?.ApproximateNumberOfMessages) throw new Error(`SQS gave no count for ${QueueUrl}`);
  return {
    waiting: Number(Attributes.ApproximateNumberOfMessages),
    in_flight: Number(Attributes.ApproximateNumberOfMessagesNotVisible ?? 0),
    delayed: Number(Attributes.ApproximateNumberOfMessagesDelayed ?? 0),
  };
}

export function awsSources({ cluster, settings, table: tableName, queuePrefix }: SourceOptions): Sources {
  const sqs = sqsClient('bridge', REQUEST_TIMEOUT);
  let table: Promise<Table> | undefined;
  const depthOf = async (controller: string): Promise<QueueDepth> => {
    const [live, dead] = await Promise.all([
      countMessages(sqs, queueUrl(queuePrefix, controller)),
      countMessages(sqs, deadLetterUrl(queuePrefix, controller)),
    ]);
    return { ...live, dead: dead.waiting + dead.in_flight };
  };
  return {
    async report() {
      table ??= openTable(tableName);
      return readReport(await table, cluster);
    },
    queues: new Map(enabledControllers(settings).map(({ name }) => [name, () => depthOf(name)])),
  };
}
