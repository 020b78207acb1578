import { GetQueueAttributesCommand } from '@aws-sdk/client-sqs';
import { errorMessage } from '../../lib/errors.ts';
import { deadLetterUrl, queueUrl } from '../../lib/hosts/lambda/queues.ts';
import type { Target } from './target.ts';

/** SQS's approximate figures, for all of the deployment's clusters together. */
export interface QueueDepth {
  concern: string;
  waiting: number;
  /** Being worked on, or sleeping until a retry. */
  inFlight: number;
  delayed: number;
  deadLetters: number;
}

async function depth({ sqs }: Target, QueueUrl: string): Promise<Omit<QueueDepth, 'concern' | 'deadLetters'>> {
  const command = new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['All'] });
  const { Attributes = {} } = await sqs.send(command).catch((cause: unknown) => {
    throw new Error(`cannot read the queue ${QueueUrl}: ${errorMessage(cause)}`, { cause });
  });
  return {
    waiting: Number(Attributes.ApproximateNumberOfMessages ?? 0),
    inFlight: Number(Attributes.ApproximateNumberOfMessagesNotVisible ?? 0),
    delayed: Number(Attributes.ApproximateNumberOfMessagesDelayed ?? 0),
  };
}

export async function queueDepth(target: Target, controller: string): Promise<QueueDepth> {
  const { queuePrefix } = target.deployment;
  const [live, dead] = await Promise.all([
    depth(target, queueUrl(queuePrefix, controller)),
    depth(target, deadLetterUrl(queuePrefix, controller)),
  ]);
  return { concern: controller, ...live, deadLetters: dead.waiting + dead.inFlight };
}
