import { checkFormat, type Key, LEDGER_FORMAT, type Table } from '../../../lib/ledger/table.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { listSharedQuotas } from '../lookup.ts';
import { CounterWriter, readCounter } from './counter.ts';
import { ledgerKeysOf, parseMember, poolKey } from './ledger-keys.ts';

interface Membership {
  uid: string;
  pool: string;
}

const LEAVE_ATTEMPTS = 5;

const partition = (cluster: string): string => `${cluster}#pools`;
const membershipKey = (cluster: string, { uid, pool }: Membership): Key => ({
  pk: partition(cluster),
  sk: `${uid}#${pool}`,
});

/** A pool's counter never expires, so each share is noted where its cluster can find it after the quota is gone. */
export async function noteMembership(table: Table, cluster: string, { uid, pool }: Membership): Promise<void> {
  await table.put({ ...membershipKey(cluster, { uid, pool }), v: LEDGER_FORMAT, uid, pool });
}

async function leave(table: Table, cluster: string, membership: Membership): Promise<void> {
  const keys = ledgerKeysOf(cluster, membership);
  for (let attempt = 0; attempt < LEAVE_ATTEMPTS; attempt++) {
    const member = (await readCounter(table, keys.counter)).members.get(keys.member);
    if (!member) return void (await table.delete(membershipKey(cluster, membership)));
    await new CounterWriter(table, keys).close(member);
  }
  throw new Error(`cluster "${cluster}" is still drawing on pool "${membership.pool}"`);
}

/** Gives back the shares of this cluster's quotas that were deleted or have moved to another pool. */
export async function leaveAbandonedPools({ table, cluster, kube }: Cluster): Promise<void> {
  const noted = (await table.query(partition(cluster))).map((item) => checkFormat(item) as unknown as Membership);
  if (noted.length === 0) return;
  const quotas = await listSharedQuotas(kube);
  const abandoned = noted.filter(({ uid, pool }) => !quotas.some((quota) => quota.uid === uid && quota.pool === pool));
  await Promise.all(abandoned.map((membership) => leave(table, cluster, membership)));
}

/** Frees a cluster's share, and returns how many of its quotas held one. A cluster that is still served joins again. */
export async function retireCluster(table: Table, pool: string, cluster: string): Promise<number> {
  const { members } = await readCounter(table, poolKey(pool));
  const leaving = [...members.keys()].map(parseMember).filter((member) => member.cluster === cluster);
  for (const { uid } of leaving) await leave(table, cluster, { uid, pool });
  return leaving.length;
}
