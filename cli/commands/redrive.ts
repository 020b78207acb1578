import { CONTROLLER_NAMES } from '../../functions/index.ts';
import { type CommonOptions, count, type Report, table } from '../../lib/commands/format.ts';
import { mapConcurrently } from '../../lib/concurrently.ts';
import { errorMessage } from '../../lib/errors.ts';
import type { DeadLetter } from '../../lib/hosts/ports.ts';
import { describeKey } from '../../lib/runtime/request.ts';
import { openToChange, type Target, targetOf } from '../target/target.ts';

interface RedriveOptions extends CommonOptions {
  dryRun?: boolean;
  discardRest?: boolean;
}

interface Outcome extends Pick<DeadLetter, 'message' | 'reason'> {
  concern: string;
  action: 'moved' | 'discarded' | 'left';
}

const MOST_LETTERS = 5000;
const CONCURRENT_MOVES = 10;

async function redriveQueue(target: Target, concern: string, options: RedriveOptions): Promise<Outcome[]> {
  const { cluster, queues, skipped } = target;
  const handle = async ({ message, reason, remove, release }: DeadLetter): Promise<Outcome> => {
    const otherwise = options.discardRest ? 'discarded' : 'left';
    const action = message?.cluster === cluster ? 'moved' : otherwise;
    try {
      if (options.dryRun || action === 'left') await release();
      else {
        if (message && action === 'moved') await queues.send(concern, [message]);
        await remove();
      }
      return { concern, action, message, reason };
    } catch (error) {
      return { concern, action: 'left', message, reason: `SQS failed on it: ${errorMessage(error)}` };
    }
  };
  // All are taken before any is moved, so that one which comes straight back is not moved for ever.
  const letters = await skipped.or([], `The dead letters of ${concern}`, () =>
    queues.takeDeadLetters(concern, MOST_LETTERS),
  );
  return mapConcurrently(letters, CONCURRENT_MOVES, handle);
}

export async function redrive(only: string | undefined, options: RedriveOptions): Promise<Report> {
  const target = await targetOf(openToChange(options));
  const queues = await Promise.all(
    (only ? [only] : CONTROLLER_NAMES).map((name) => redriveQueue(target, name, options)),
  );
  const letters = queues.flat();
  const total = (action: Outcome['action']): number => letters.filter((letter) => letter.action === action).length;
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
