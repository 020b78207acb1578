import { section } from '../../../lib/commands/format.ts';
import type { CommandHooks, CommandScope, Subject } from '../../../lib/commands/hooks.ts';
import { isEnabled } from '../../../lib/config/schema.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { claims, namespaces } from '../../../lib/kube/resources.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import { allQuotas, quotasOver } from '../lookup.ts';
import { invalidateCounters } from '../recount/after-restore.ts';
import { inspectQuota, inspectQuotas, type QuotaReport } from './inspect.ts';
import type { QuotaRoom } from './tables.ts';
import { quotaSections, reservationTable, withRoom } from './tables.ts';
import { explainToTenant } from './tenant.ts';

export { countQuotas } from './count-quotas.ts';

/** Reads the quotas together, and only after a failure one by one, which costs a request for each. */
function readQuotas(scope: CommandScope, namespace: string | undefined): Promise<QuotaReport[]> {
  const oneByOne = async (): Promise<QuotaReport[]> => {
    const quotas = await (namespace ? quotasOver(scope, namespace) : allQuotas(scope));
    const reports = quotas.map((quota) =>
      scope.skipped.or(undefined, describeKey(quota), () => inspectQuota(scope, quota)),
    );
    return (await Promise.all(reports)).filter((report) => report !== undefined);
  };
  return scope.skipped.or([], 'The quotas', () => inspectQuotas(scope, namespace).catch(oneByOne));
}

/** Returns the quota that the subject is, or those over a namespace or a claim's namespace. */
async function quotasAbout(scope: CommandScope, subject: Subject): Promise<QuotaRoom[]> {
  if (!isEnabled(scope.settings, 'quota')) return [];
  if (subject.kind === claims.kind) return (await inspectQuotas(scope, subject.namespace)).map(withRoom);
  if (subject.kind === namespaces.kind) return (await inspectQuotas(scope, subject.name)).map(withRoom);
  const report = subject.kind.endsWith('Quota') ? await inspectQuota(scope, subject) : undefined;
  return report ? [withRoom(report)] : [];
}

export const hooks: CommandHooks<undefined> = {
  async status(scope, _entries, namespace) {
    const quotas = isEnabled(scope.settings, 'quota') ? await readQuotas(scope, namespace) : [];
    const count = quotas.reduce((sum, quota) => sum + quota.reservations.length, 0);
    return {
      totals: [{ key: 'reservations', label: 'Reservations', count }],
      data: { quotas },
      lines: section('Reservations', reservationTable(quotas)),
    };
  },

  async explain(scope, subject) {
    const quotas = await scope.skipped.or([], 'The quotas', () => quotasAbout(scope, subject));
    return { data: { quotas }, lines: quotaSections(quotas) };
  },

  explainToTenant,
};

/** For `stowage resync`: the ledger may have been restored from a backup, with counters that are too low. */
export async function recountAllQuotas(scope: CommandScope): Promise<void> {
  if (!isEnabled(scope.settings, 'quota')) return;
  try {
    await invalidateCounters(scope, await allQuotas(scope));
  } catch (cause) {
    throw new Error(`the quotas' counters may still be stale: ${errorMessage(cause)}`, { cause });
  }
}
