import { MINUTE } from '../clock.ts';
import type { EntryDescription } from '../commands/hooks.ts';
import type { Entry } from '../ledger/entry.ts';
import type { ProbeAnswer } from './probe.ts';
import type { ConsumerHealth, WorkSummary } from './report.ts';

const STUCK_AFTER = 30 * MINUTE;

export type DescribedEntry = Pick<Entry, 'controller' | 'object' | 'createdAt'> & { description: EntryDescription };

/**
 * Returns the old entries that only an operator can end. A volume that exists without a PV is always one, as is an entry
 * that says so. Creates of unknown result are if they span namespaces: in one alone, the cause may be what that tenant asks for.
 */
export function stuckEntries(entries: readonly DescribedEntry[], now: number): DescribedEntry[] {
  const old = entries.filter(
    ({ createdAt, description }) => (description.volume || description.needsOperator) && now - createdAt > STUCK_AFTER,
  );
  const exists = ({ description }: DescribedEntry): boolean =>
    description.needsOperator || description.volume?.handle !== undefined;
  const namespacesInDoubt = new Set(old.filter((entry) => !exists(entry)).map(({ object }) => object.namespace));
  return namespacesInDoubt.size > 1 ? old : old.filter(exists);
}

export function groupWork(entries: readonly DescribedEntry[]): WorkSummary['groups'] {
  const groups = new Map<string, WorkSummary['groups'][number]>();
  for (const { controller, createdAt, description } of entries) {
    const { state } = description;
    const { count = 0, oldestAt = createdAt } = groups.get(`${controller} ${state}`) ?? {};
    const group = { controller, state, count: count + 1, oldestAt: Math.min(oldestAt, createdAt) };
    groups.set(`${controller} ${state}`, group);
  }
  return [...groups.values()];
}

/**
 * Judges a controller as the sweep sends it another probe. Any new answer ends a silence, however old its probe: a
 * consumer that is behind has not stopped. What an earlier answer found says nothing of the present.
 */
export function judgeConsumer(
  controller: string,
  previous: ConsumerHealth | undefined,
  answer: ProbeAnswer | undefined,
  now: number,
): ConsumerHealth {
  const common = { controller, answeredAt: answer?.answeredAt };
  if (!previous) return { ...common, askedAt: now, problems: [] };
  if (answer && answer.answeredAt !== previous.answeredAt) {
    const lagMs = Math.max(0, answer.answeredAt - answer.sentAt);
    return { ...common, askedAt: now, lagMs, problems: answer.problems };
  }
  return { ...common, askedAt: previous.askedAt, lagMs: now - previous.askedAt, problems: [] };
}
