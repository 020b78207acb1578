import type { Key } from '../../../lib/ledger/table.ts';

/** Where one quota's figures are in the ledger. Outside a pool, a quota is the only member of its counter. */
export interface LedgerKeys {
  counter: Key;
  /** The ID of the quota's part of the counter. */
  member: string;
  /** This and `records` are partition keys. */
  breakdown: string;
  records: string;
  pool?: string;
}

/** No cluster's name is empty, so no cluster's keys can start like this. */
export const poolKey = (pool: string): Key => ({ pk: `#pool#${pool}`, sk: 'counter' });

export function ledgerKeysOf(cluster: string, { uid, pool }: { uid: string; pool?: string }): LedgerKeys {
  const own = `${cluster}#quota#${uid}`;
  const member = `${cluster}#${uid}`;
  if (!pool) return { counter: { pk: own, sk: 'counter' }, member, breakdown: own, records: own };
  return { counter: poolKey(pool), member, breakdown: own, records: `${own}#${pool}`, pool };
}

export function parseMember(member: string): { cluster: string; uid: string } {
  const [cluster = '', uid = ''] = member.split('#');
  return { cluster, uid };
}
