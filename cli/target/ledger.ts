import { CONTROLLERS, controllerNamed } from '../../functions/index.ts';
import { span, table } from '../../lib/commands/format.ts';
import type { CommandScope, EntryDescription } from '../../lib/commands/hooks.ts';
import type { Listing, UnreadableItem } from '../../lib/ledger/entries.ts';
import { dueAt, type Entry, isRunning } from '../../lib/ledger/entry.ts';
import type { Cluster } from '../../lib/runtime/ports.ts';
import { describeKey, type ObjectKey } from '../../lib/runtime/request.ts';

export const describeItem = ({ key }: UnreadableItem): string => `Ledger item ${key.pk} ${key.sk}`;

/** Also returns the items that cannot be read: a command that relies on there being no entries must check those. */
export const readLedger = ({ entries }: Cluster): Promise<Listing<unknown>> => entries.listAll(CONTROLLERS);

/** Returns the cluster's entries. An item that cannot be read is noted for the report, and hides none of the others. */
export async function readableEntries(scope: CommandScope): Promise<Entry[]> {
  const { entries, unreadable } = await readLedger(scope);
  for (const item of unreadable) scope.skipped.add(describeItem(item), item.reason);
  return entries;
}

/** A ledger entry, as the commands show it. */
export interface Work extends EntryDescription {
  /** The controller's name. */
  concern: string;
  object: ObjectKey;
  since: string;
  attempts: number;
  /** A function holds its lease now. */
  running: boolean;
  nextTry: string;
  lastError?: string;
}

export function workOf(entry: Entry, now = Date.now()): Work {
  const { controller, object, createdAt, attempts, lastError } = entry;
  return {
    concern: controller,
    object,
    ...controllerNamed(controller).describeEntry(entry),
    since: new Date(createdAt).toISOString(),
    attempts,
    running: isRunning(entry, now),
    nextTry: new Date(dueAt(entry) || createdAt).toISOString(),
    lastError,
  };
}

export function nextTry({ running, nextTry: time }: Work): string {
  const remaining = Date.parse(time) - Date.now();
  if (running) return 'running now';
  return remaining > 0 ? `in ${span(remaining)}` : `due for ${span(-remaining)}`;
}

export function workTable(work: Work[]): string[] {
  const rows = work.map((item) => [
    describeKey(item.object),
    item.concern,
    item.state,
    span(Date.now() - Date.parse(item.since)),
    item.attempts,
    nextTry(item),
    item.lastError?.slice(0, 120),
  ]);
  return table(['OBJECT', 'CONCERN', 'STATE', 'AGE', 'TRIES', 'NEXT TRY', 'LAST ERROR'], rows);
}
