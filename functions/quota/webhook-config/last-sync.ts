import { SECOND } from '../../../lib/clock.ts';
import { SYSTEM_NAMESPACE } from '../../../lib/config/schema.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { isConflict } from '../../../lib/kube/errors.ts';
import { checkFormat, type Key, LEDGER_FORMAT } from '../../../lib/ledger/table.ts';
import { backoffDelay } from '../../../lib/runtime/backoff.ts';
import type { Cluster, Runtime } from '../../../lib/runtime/ports.ts';
import { SYNC_HOOKS } from './rules.ts';

/** How the quota function's last attempt to write the hooks ended. Admission reads it before it accepts a new limit. */
interface LastSync {
  at: number;
  failure?: string;
}

type Ledger = Pick<Cluster, 'table' | 'cluster' | 'clock'>;

/** The API server's refusal may quote the whole configuration. */
const MAX_FAILURE_LENGTH = 500;
/** A sync that succeeded this recently spares a burst of new quotas the wait for another. */
const MAX_SYNC_AGE = 15 * SECOND;
const POLL = { start: 25, max: 200 };
const NOT_ENFORCED = 'a new limit would not be enforced, because the function quota';

const keyOf = (cluster: string): Key => ({ pk: `${cluster}#cluster`, sk: 'quota-hooks' });

async function readLastSync({ table, cluster }: Ledger): Promise<LastSync | undefined> {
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

/**
 * A new limit is enforced only once the reconciler has added a hook for it, so admission checks that it can write the
 * hooks. If it has not done so recently, this asks it to, and waits. `setFailure` always has the reason to give if time
 * runs out at that moment.
 */
export async function awaitReconciler(
  runtime: Runtime,
  name: string,
  signal: AbortSignal,
  setFailure: (failure: string | undefined) => void,
): Promise<void> {
  const { clock, queues } = runtime;
  try {
    const cluster = await runtime.cluster(name);
    const before = await readLastSync(cluster);
    if (before && before.failure === undefined && clock.now() - before.at < MAX_SYNC_AGE) return;

    // SQS serves a quiet namespace first, so a backlog of SharedQuotas does not hold this up.
    await queues.send('quota', [{ ...SYNC_HOOKS, namespace: SYSTEM_NAMESPACE, cluster: name }]);
    setFailure(`${NOT_ENFORCED} is failing or behind: it did not answer in time. See stowage status`);
    for (let polls = 1; !signal.aborted; polls++) {
      await clock.sleep(backoffDelay(POLL, polls, 0), signal);
      const last = await readLastSync(cluster);
      if (last && last.at !== before?.at)
        return setFailure(last.failure && `${NOT_ENFORCED} cannot write the webhook's rules: ${last.failure}`);
    }
  } catch (error) {
    setFailure(errorMessage(error));
  }
}
