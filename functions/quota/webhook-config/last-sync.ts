import { errorMessage } from '../../../lib/errors.ts';
import { isConflict } from '../../../lib/kube/errors.ts';
import { checkFormat, type Key, LEDGER_FORMAT } from '../../../lib/ledger/table.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';

/** How the quota function's last attempt to write the hooks ended. Admission reads it before it accepts a new limit. */
interface LastSync {
  at: number;
  failure?: string;
}

type Ledger = Pick<Cluster, 'table' | 'cluster' | 'clock'>;

/** The API server's refusal may quote the whole configuration. */
const MAX_FAILURE_LENGTH = 500;

const keyOf = (cluster: string): Key => ({ pk: `${cluster}#cluster`, sk: 'quota-hooks' });

export async function readLastSync({ table, cluster }: Ledger): Promise<LastSync | undefined> {
  const item = await table.get(keyOf(cluster));
  return item && { at: Number(checkFormat(item).at), failure: item.failure as string | undefined };
}

/** Runs `sync`, and records how it ended. A conflict is no failure: another worker has just written the hooks. */
export async function recordingSync<T>({ table, cluster, clock }: Ledger, sync: () => Promise<T>): Promise<T> {
  const record = (failure?: string): Promise<boolean> =>
    table.put({ ...keyOf(cluster), v: LEDGER_FORMAT, at: clock.now(), failure });
  const result = await sync().catch(async (error: unknown) => {
    await record(isConflict(error) ? undefined : errorMessage(error).slice(0, MAX_FAILURE_LENGTH));
    throw error;
  });
  await record();
  return result;
}
