import { controllerNamed } from '../../functions/index.ts';
import { loadPvSaveCommands } from '../../functions/pv-save/api.ts';
import { MINUTE, SECOND } from '../../lib/clock.ts';
import { type CommonOptions, NOT_CONFIRMED, type Report } from '../../lib/commands/format.ts';
import type { Subject } from '../../lib/commands/hooks.ts';
import { InputError } from '../../lib/errors.ts';
import { recorderFor } from '../../lib/kube/recorder.ts';
import { type Entry, isRunning } from '../../lib/ledger/entry.ts';
import { advanceMarkNow } from '../../lib/ledger/mark.ts';
import { describeKey } from '../../lib/runtime/request.ts';
import { workOf, workTable } from '../target/ledger.ts';
import { checkNamespaceApplies, requireNamespace } from '../target/namespace.ts';
import { entriesOf, parseSubject } from '../target/subject.ts';
import { openToChange, readBinding, type Target, targetOf } from '../target/target.ts';

interface SettleOptions extends CommonOptions {
  uid?: string;
  concern?: string;
  yes?: boolean;
}

/** Longer than any lease. */
const TIMEOUT = MINUTE + 10 * SECOND;

async function findEntry(target: Target, subject: Subject, { uid, concern }: SettleOptions): Promise<Entry> {
  const found = (await entriesOf(target, subject)).filter(
    (entry) => (uid ?? entry.object.uid) === entry.object.uid && (concern ?? entry.controller) === entry.controller,
  );
  if (!found[0]) {
    const unreadable = target.skipped.notes.length > 0 ? ', unless it is one that stowage status cannot read' : '';
    throw new InputError(`the ledger has no such entry for ${describeKey(subject)}${unreadable}`);
  }
  if (found.length === 1) return found[0];
  const choices = found.map(
    (entry) => `--uid ${entry.object.uid} --concern ${entry.controller} (${workOf(entry).state})`,
  );
  throw new InputError(`${describeKey(subject)} has several entries. Choose one: ${choices.join(', or ')}`);
}

/** Returns false if a worker has written the entry since it was read. */
async function forget(target: Target, entry: Entry, isBound: boolean): Promise<boolean> {
  const { entries, newId } = target;
  // The operator may now keep the volume. If a restored backup of the ledger brought this entry back, it must not
  // delete it.
  if (isBound && workOf(entry).risk) await advanceMarkNow(target);
  const { keep } = (await loadPvSaveCommands()).settlementOf(entry);
  if (keep === undefined) return entries.remove(entry);
  const rest = { ...entry, state: keep, revision: newId(), leasedUntil: undefined, notBefore: 0 };
  return entries.replace(controllerNamed(entry.controller), entry, rest);
}

/** Waits for a call under way, whose answer may change what the operator decided on. */
async function removeWhenIdle(target: Target, chosen: Entry, isBound: boolean): Promise<void> {
  const { entries, clock } = target;
  const deadline = clock.now() + TIMEOUT;
  while (clock.now() < deadline) {
    const entry = await entries.get(controllerNamed(chosen.controller), chosen.object.uid);
    if (!entry) return;
    const { risk, detail } = workOf(entry);
    if (!isRunning(entry, clock.now())) {
      if (risk && risk !== workOf(chosen).risk) throw new InputError(`the entry has moved on, and was kept: ${detail}`);
      if (await forget(target, entry, isBound)) return;
    }
    await clock.sleep(SECOND / 5);
  }
  throw new InputError('a worker has had the entry all the time, so it was kept. Try again');
}

export async function settle(words: string[], options: SettleOptions): Promise<Report> {
  const named = await parseSubject(words);
  const target = await targetOf(openToChange(options));
  const subject = named(target.namespace);
  checkNamespaceApplies(subject, options.namespace);
  const { state: binding } = await readBinding(target);
  await requireNamespace(target, subject.namespace);
  const entry = await findEntry(target, subject, options);
  const work = workOf(entry);
  const harmless =
    entry.state === undefined ? 'The entry holds only a backoff.' : 'Settling makes Stowage forget that.';
  const lines = [
    ...workTable([work]),
    '',
    `${work.detail}.`,
    work.risk ? `Settling makes Stowage forget that ${work.risk}. Check that first.` : harmless,
    'If the object still wants the work, Stowage begins it afresh.',
  ];
  if (!options.yes) return { data: { settled: false, entry: work }, lines: [...lines, NOT_CONFIRMED] };

  await removeWhenIdle(target, entry, binding === 'bound');
  if (binding === 'bound') {
    const message = `An operator settled the ${entry.controller} entry${work.risk ? `: ${work.risk}` : ''}`;
    const { object = entry.object, enqueue = [] } = (await loadPvSaveCommands()).settlementOf(entry);
    await recorderFor(target, subject.resource, object).warning('SettledByOperator', message);
    const messages = [entry.object, ...enqueue].map((key) => ({ ...key, cluster: target.cluster }));
    await target.queues.send(entry.controller, messages);
  }
  return { data: { settled: true, entry: work }, lines: [...lines, 'Settled.'] };
}
