import { loadPvSaveCommands } from '../../functions/pv-save/api.ts';
import { type CommonOptions, NOT_CONFIRMED, type Report, section } from '../../lib/commands/format.ts';
import { InputError } from '../../lib/errors.ts';
import { bind } from '../../lib/ledger/binding.ts';
import type { UnreadableItem } from '../../lib/ledger/entries.ts';
import { type Entry, isRunning } from '../../lib/ledger/entry.ts';
import { describeKey } from '../../lib/runtime/request.ts';
import { describeItem, readLedger, workOf } from '../target/ledger.ts';
import { type Binding, openToChange, readBinding, type Target, targetOf } from '../target/target.ts';
import { restoreAccess } from './deploy/restore-access.ts';
import { enqueueCluster } from './resync.ts';

interface RebindOptions extends CommonOptions {
  entries?: 'finish' | 'forget';
  yes?: boolean;
}

const CHOICES = {
  finish:
    'finish them here. Each volume gets a PV, and where its claim is missing the reclaim policy applies: ' +
    'Delete deletes the volume.',
  forget: 'remove them from the ledger. No volume is touched, and those listed above are yours to clean up.',
};

function describeChange({ cluster, server }: Target, { state, boundUid, liveUid }: Binding): string[] {
  if (state === 'uninstalled') return [`Cluster "${cluster}" was halted by stowage uninstall. Rebinding resumes it.`];
  return [
    `The name "${cluster}" is bound to kube-system UID ${boundUid}. The cluster at ${server} has ${liveUid}.`,
    'Rebind only if this cluster replaces that one. If both are in use, give this one another name.',
  ];
}

async function forget({ entries, table, clock }: Target, old: Entry[], unreadable: UnreadableItem[]): Promise<void> {
  const busy = (entry: Entry): InputError =>
    new InputError(`a function is at work on ${describeKey(entry.object)}, so the old cluster is still served`);
  const running = old.find((entry) => isRunning(entry, clock.now()));
  if (running) throw busy(running);
  for (const entry of old) if (!(await entries.remove(entry))) throw busy(entry);
  for (const { key } of unreadable) await table.delete(key);
}

export async function rebind(options: RebindOptions): Promise<Report> {
  const target = await targetOf(openToChange(options));
  const { cluster, table } = target;
  const binding = await readBinding(target);
  if (binding.state === 'bound' || binding.state === 'unbound') {
    const data = { cluster, binding, rebound: false, entries: [] };
    return { data, lines: [`Cluster "${cluster}" is not halted. There is nothing to rebind.`] };
  }

  const rebuilt = binding.state === 'mismatch';
  const { recordsAtRebind } = await loadPvSaveCommands();
  const none = { entries: [], unreadable: [] };
  const { entries: old, unreadable } = rebuilt ? await readLedger(target) : none;
  const entries = old.map((entry) => workOf(entry));
  const risks = [
    ...entries.flatMap(({ object, risk }) => (risk ? [`${describeKey(object)}: ${risk}`] : [])),
    ...unreadable.map((item) => `${describeItem(item)} cannot be read, and may stand for a volume: ${item.reason}`),
  ];
  const choices = Object.entries(CHOICES)
    .filter(([choice]) => risks.length > 0 && choice === (options.entries ?? choice))
    .map(([choice, effect]) => `--entries ${choice}: ${effect}`);
  const lines = [
    ...describeChange(target, binding),
    ...(await recordsAtRebind(target, { rebuilt, confirmed: false })),
    ...section("The old cluster's unsettled entries", risks),
    ...section('What to do with them', choices),
    ...(rebuilt ? restoreAccess(target.deployment) : []),
    '',
  ];
  const data = { cluster, binding, rebound: false, entries, unreadable };
  if (!options.yes) return { data, lines: [...lines, NOT_CONFIRMED] };
  if (risks.length > 0 && !options.entries) {
    return { data, lines: [...lines, 'Nothing was changed. Choose with --entries.'], failed: true };
  }

  // While the cluster is still halted, so that no function begins to finish them.
  if (options.entries === 'forget') await forget(target, old, unreadable);
  await recordsAtRebind(target, { rebuilt, confirmed: true });
  if (!(await bind(table, cluster, binding.liveUid, binding.boundUid))) {
    throw new InputError(`someone else has just rebound "${cluster}"`);
  }
  // This only saves time: the next sweep enqueues the same objects.
  await enqueueCluster(target).catch(() => {});
  return {
    data: { ...data, rebound: true },
    lines: [...lines, `Cluster "${cluster}" is bound to ${binding.liveUid}.`],
  };
}
