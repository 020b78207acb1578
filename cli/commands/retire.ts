import { parseMember, poolKey } from '../../functions/quota/account.ts';
import { formatList, sum } from '../../functions/quota/amounts.ts';
import { readCounter } from '../../functions/quota/counter.ts';
import { retireCluster } from '../../functions/quota/pools.ts';
import { InputError } from '../../lib/errors.ts';
import { spell } from './explain/quota.ts';
import { type CommonOptions, type Report, span } from './report.ts';
import { openTarget } from './target.ts';

export interface RetireOptions extends CommonOptions {
  pool: string;
  dryRun?: boolean;
}

export async function retire(cluster: string, { pool, dryRun, ...options }: RetireOptions): Promise<Report> {
  const { table, clock } = await openTarget(options);
  const members = [...(await readCounter(table, poolKey(pool))).members].map(([id, member]) => ({
    ...parseMember(id),
    ...member,
  }));
  const leaving = members.filter((member) => member.cluster === cluster);
  if (leaving.length === 0) {
    const others = [...new Set(members.map((member) => member.cluster))].join(', ');
    throw new InputError(
      `cluster "${cluster}" has no share of pool "${pool}", ${others ? `whose members are ${others}` : 'which has no members'}`,
    );
  }
  const share = formatList(sum(leaving.map(({ used }) => used)));
  const countedAt = Math.max(...leaving.map(({ count }) => count?.countedAt ?? 0));
  if (!dryRun) await retireCluster(table, pool, cluster);
  return {
    data: { cluster, pool, retired: !dryRun, share },
    lines: [
      `${dryRun ? 'Would retire' : 'Retired'} cluster "${cluster}" from pool "${pool}", freeing ${spell(share) || 'nothing'}.`,
      ...(countedAt > 0
        ? [`It was last counted ${span(clock.now() - countedAt)} ago. If it is still served, it will join again.`]
        : []),
    ],
  };
}
