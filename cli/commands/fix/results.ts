import { count, NOT_CONFIRMED, type Report } from '../../../lib/commands/format.ts';
import { mapConcurrently } from '../../../lib/concurrently.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { Refusal } from './scope.ts';

/** `unchanged`: it had been done before. */
const OUTCOMES = ['planned', 'done', 'unchanged', 'refused', 'failed'] as const;

export interface Result {
  /** `CHECK/UID`. */
  finding: string;
  /** As `Kind namespace/name`. Absent if there is no such object. */
  object?: string;
  outcome: (typeof OUTCOMES)[number];
  message: string;
  /** Of a plan. */
  steps?: string[];
  /** What the fix saves. */
  monthlyUsd?: number;
}

/** Most of a volume's time is spent waiting for its snapshot. */
const AT_ONCE = 32;

/** Works on each item, and tells of each as it ends. One that fails stops none of the others. */
export function carryOut<T extends Pick<Result, 'finding' | 'object'>>(
  items: T[],
  work: (item: T) => Promise<Result>,
): Promise<Result[]> {
  let ended = 0;
  return mapConcurrently(items, AT_ONCE, async (item) => {
    const { finding, object } = item;
    const result = await work(item).catch((error: unknown): Result => {
      return {
        finding,
        object,
        outcome: error instanceof Refusal ? 'refused' : 'failed',
        message: errorMessage(error),
      };
    });
    if (items.length > 1) console.error(`[${++ended}/${items.length}] ${object ?? finding}: ${result.outcome}`);
    return result;
  });
}

const linesOf = ({ finding, object, outcome, message, steps = [] }: Result): string[] => [
  `${object ?? finding}: ${outcome === 'planned' ? '' : `${outcome}. `}${message}`,
  ...steps.map((step, index) => `  ${index + 1}. ${step}`),
];

/** `gaps` are what could not be checked, so that findings may be missing. */
export function reportOn(context: string, results: Result[], notes: string[], gaps: string[] = []): Report {
  const having = (outcome: Result['outcome']): number => results.filter((each) => each.outcome === outcome).length;
  const counts = OUTCOMES.filter(having).map((outcome) => `${having(outcome)} ${outcome}`);
  const saving = results.reduce((sum, { monthlyUsd = 0 }) => sum + monthlyUsd, 0);
  const summary = `${count(results.length, 'finding')}${counts.length > 0 ? `: ${counts.join(', ')}` : ''}.`;
  return {
    data: { context, results, skipped: gaps },
    lines: [
      ...results.flatMap(linesOf),
      ...gaps.map((gap) => `Not checked: ${gap}`),
      ...notes,
      `${summary}${saving > 0 ? ` That saves $${saving.toFixed(2)} a month.` : ''}`,
      ...(having('planned') > 0 ? [NOT_CONFIRMED] : []),
    ],
    failed: having('refused') + having('failed') + gaps.length > 0,
  };
}
