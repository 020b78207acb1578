import { CONTROLLER_NAMES } from '../../functions/index.ts';
import { DEPLOYMENT, deadLettersId, queueId, type Resources } from './names.ts';

/** Six times a function's timeout, as Lambda advises. */
const VISIBILITY_TIMEOUT = 720;
/** The most that SQS allows, since a message that only waits for its backoff is received again each time. */
const MAX_RECEIVE_COUNT = 1000;
/**
 * The longest that SQS allows. A message that always fails takes over eight days to use up its receives, and under the
 * default of four it would expire and never be a dead letter. Dead letters keep their age.
 */
const RETENTION = 14 * 24 * 3600;

export interface QueueDefinition {
  QueueName: string;
  VisibilityTimeout?: number;
  MessageRetentionPeriod?: number;
  RedrivePolicy?: { deadLetterTargetArn: { 'Fn::GetAtt': [string, string] }; maxReceiveCount: number };
}

/**
 * Returns each controller's queue and dead-letter queue, by logical id. A controller that is off keeps both: an update
 * would delete them with their messages, and a queue that nothing polls costs nothing.
 */
export function queueDefinitions(deployment: string): Record<string, QueueDefinition> {
  const definitions: Record<string, QueueDefinition> = {};
  for (const name of CONTROLLER_NAMES) {
    definitions[queueId(name)] = {
      QueueName: `${deployment}-${name}`,
      VisibilityTimeout: VISIBILITY_TIMEOUT,
      MessageRetentionPeriod: RETENTION,
      RedrivePolicy: {
        deadLetterTargetArn: { 'Fn::GetAtt': [deadLettersId(name), 'Arn'] },
        maxReceiveCount: MAX_RECEIVE_COUNT,
      },
    };
    definitions[deadLettersId(name)] = {
      QueueName: `${deployment}-${name}-dead`,
      MessageRetentionPeriod: RETENTION,
    };
  }
  return definitions;
}

export function queues(encryptionKey?: string): Resources {
  const encryption = encryptionKey ? { KmsMasterKeyId: encryptionKey } : { SqsManagedSseEnabled: true };
  return Object.fromEntries(
    Object.entries(queueDefinitions(DEPLOYMENT)).map(([id, queue]) => [
      id,
      { Type: 'AWS::SQS::Queue', Properties: { ...queue, ...encryption } },
    ]),
  );
}
