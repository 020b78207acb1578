import { type Report, span } from '../../../lib/commands/format.ts';
import type { CommandScope } from '../../../lib/commands/hooks.ts';
import { InputError } from '../../../lib/errors.ts';
import { add, formatList } from '../resource-list.ts';
import { readCounter } from '../store/counter.ts';
import { parseMember, poolKey } from '../store/ledger-keys.ts';
import { retireCluster } from '../store/pools.ts';
import { formatAmounts } from './tables.ts';

export async function retire(
  { table, clock }: CommandScope,
  { cluster, pool, dryRun }: { cluster: string; pool: string; dryRun: boolean },
): Promise<Report> {
  const counter = await readCounter(table, poolKey(pool));
  const members = [...counter.members].map(([id, member]) => ({ ...parseMember(id), ...member }));
  const leaving = members.filter((member) => member.cluster === cluster);
  if (leaving.length === 0) {
    const others = [...new Set(members.map((member) => member.cluster))].join(', ');
    throw new InputError(
      `cluster "${cluster}" has no share of pool "${pool}", ${others ? `whose members are ${others}` : 'which has no members'}`,
    );
  }
  const share = formatList(add(leaving.map(({ used }) => used)));
  const countedAt = Math.max(...leaving.map(({ count }) => count?.countedAt ?? 0));
  if (!dryRun) await retireCluster(table, pool, cluster);
  return {
    data: { cluster, pool, retired: !dryRun, share },
    lines: [
      `${dryRun ? 'Would retire' : 'Retired'} cluster "${cluster}" from pool "${pool}", freeing ${formatAmounts(share) || 'nothing'}.`,
      ...(countedAt > 0
        ? [`It was last counted ${span(clock.now() - countedAt)} ago. If it is still served, it will join again.`]
        : []),
    ],
  };
}
