import {
  ChangeMessageVisibilityCommand,
  DeleteMessageCommand,
  type Message as Letter,
  ReceiveMessageCommand,
} from '@aws-sdk/client-sqs';
import { CONTROLLER_NAMES } from '../../functions/index.ts';
import { type CommonOptions, count, type Report, table } from '../../lib/commands/format.ts';
import { errorMessage } from '../../lib/errors.ts';
import { decodeMessage, type StoredMessage } from '../../lib/hosts/lambda/message.ts';
import { deadLetterUrl, SQS_BATCH_SIZE } from '../../lib/hosts/lambda/queues.ts';
import { describeKey } from '../../lib/runtime/request.ts';
import { openToChange } from '../target/context.ts';
import { type Target, targetOf } from '../target/target.ts';

export interface RedriveOptions extends CommonOptions {
  dryRun?: boolean;
  discardRest?: boolean;
}

interface DeadLetter {
  concern: string;
  action: 'moved' | 'discarded' | 'left';
  /** Absent if the message cannot be read. */
  message?: StoredMessage;
  reason: string;
}

const MOST_LETTERS = 5000;
const HIDDEN_SECONDS = 300;

/** Receives all dead letters before any is moved, so that one which comes straight back is not moved for ever. */
async function takeAll({ sqs }: Target, QueueUrl: string): Promise<Letter[]> {
  const letters = new Map<string | undefined, Letter>();
  const input = {
    QueueUrl,
    MaxNumberOfMessages: SQS_BATCH_SIZE,
    VisibilityTimeout: HIDDEN_SECONDS,
    // Only a long poll asks all of SQS's servers.
    WaitTimeSeconds: 1,
    MessageAttributeNames: ['reason'],
  };
  while (letters.size < MOST_LETTERS) {
    const { Messages = [] } = await sqs.send(new ReceiveMessageCommand(input));
    if (Messages.length === 0) break;
    for (const letter of Messages) letters.set(letter.MessageId, letter);
  }
  return [...letters.values()];
}

function judge({ cluster }: Target, controller: string, letter: Letter, { discardRest }: RedriveOptions): DeadLetter {
  const otherwise = discardRest ? 'discarded' : 'left';
  try {
    const message = decodeMessage(letter.Body ?? '');
    const reason = letter.MessageAttributes?.reason?.StringValue ?? 'received too many times';
    return { concern: controller, action: message.cluster === cluster ? 'moved' : otherwise, message, reason };
  } catch (error) {
    return { concern: controller, action: otherwise, reason: errorMessage(error) };
  }
}

async function redriveQueue(target: Target, controller: string, options: RedriveOptions): Promise<DeadLetter[]> {
  const { sqs, queues, deployment } = target;
  const QueueUrl = deadLetterUrl(deployment.queuePrefix, controller);
  const handle = async (letter: Letter): Promise<DeadLetter> => {
    const judged = judge(target, controller, letter, options);
    const receipt = { QueueUrl, ReceiptHandle: letter.ReceiptHandle };
    if (options.dryRun || judged.action === 'left') {
      await sqs.send(new ChangeMessageVisibilityCommand({ ...receipt, VisibilityTimeout: 0 }));
      return judged;
    }
    if (judged.action === 'moved' && judged.message) await queues.send(controller, [judged.message]);
    await sqs.send(new DeleteMessageCommand(receipt));
    return judged;
  };
  // A message that could not be moved stays, and can be received again after its visibility timeout.
  const handleOrLeave = (letter: Letter): Promise<DeadLetter> =>
    handle(letter).catch((error: unknown) => ({
      ...judge(target, controller, letter, options),
      action: 'left',
      reason: `SQS failed on it: ${errorMessage(error)}`,
    }));
  const letters = await target.skipped.or([], `The dead letters of ${controller}`, () => takeAll(target, QueueUrl));
  const handled: DeadLetter[] = [];
  while (letters.length > 0) handled.push(...(await Promise.all(letters.splice(0, SQS_BATCH_SIZE).map(handleOrLeave))));
  return handled;
}

export async function redrive(only: string | undefined, options: RedriveOptions): Promise<Report> {
  const target = await targetOf(openToChange(options));
  const queues = await Promise.all(
    (only ? [only] : CONTROLLER_NAMES).map((name) => redriveQueue(target, name, options)),
  );
  const letters = queues.flat();
  const total = (action: DeadLetter['action']): number => letters.filter((letter) => letter.action === action).length;
  const totals = { moved: total('moved'), discarded: total('discarded'), left: total('left') };
  const more = queues.some(({ length }) => length >= MOST_LETTERS);
  const rows = letters.map(({ concern, action, message, reason }) => [
    concern,
    message?.cluster,
    message ? describeKey(message) : '(unreadable)',
    action,
    reason,
  ]);
  const summary = `${count(totals.moved, 'dead letter')} moved, ${totals.discarded} discarded, ${totals.left} left.`;
  return {
    data: { dryRun: Boolean(options.dryRun), ...totals, more, letters, skipped: target.skipped.notes },
    lines: [
      ...(rows.length > 0 ? [...table(['QUEUE', 'CLUSTER', 'OBJECT', 'ACTION', 'REASON'], rows), ''] : []),
      options.dryRun ? `Dry run, nothing was changed. It would end with ${summary}` : summary,
      ...(totals.left > 0 ? ["--discard-rest deletes what is unreadable or another cluster's."] : []),
      ...(more ? [`One run takes ${MOST_LETTERS} from a queue. Run it again for the rest.`] : []),
      ...target.skipped.lines,
    ],
    failed: target.skipped.notes.length > 0 || (!options.dryRun && (more || totals.left > 0)),
  };
}
