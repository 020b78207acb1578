import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib';
import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { digest } from '../../../lib/digest.ts';
import { checkFormat, type Key, LEDGER_FORMAT, type Table } from '../../../lib/ledger/table.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { formatList, parseList, type Quantities, type ResourceList } from '../resource-list.ts';
import type { LedgerKeys } from './ledger-keys.ts';

/** What the last list of one namespace showed. */
export interface NamespaceUsage {
  /** The Namespace's resourceVersion before that list. */
  version: string;
  observed: ResourceList;
  /** Why the usage of some object there may be too low. It is stored as `doubts`. */
  undercounts: string[];
}

/** A quota's usage by namespace. It is kept apart from the counter, whose size every grant pays for. */
export interface Breakdown {
  /** The quota's `basis` at the time. Under another, the usage must be listed again. */
  basis: string;
  namespaces: ReadonlyMap<string, NamespaceUsage>;
}

/** How a counter names the breakdown that belongs to its last recount. */
export interface BreakdownRef {
  slot: number;
  digest: string;
}

type StoredUsage = { version: string; observed: Quantities; doubts: string[] };

/** A recount writes to the slot that the counter does not name, so one that fails to commit spoils nothing. */
const SLOTS = [0, 1];
const MAX_BYTES = 300_000;
const LIFETIME = 24 * 60 * MINUTE;

const keyOf = ({ breakdown }: LedgerKeys, slot: number): Key => ({ pk: breakdown, sk: `breakdown#${slot}` });

function encode({ basis, namespaces }: Breakdown): string {
  const sorted = [...namespaces].toSorted(([a], [b]) => (a < b ? -1 : 1));
  const stored = sorted.map(([name, { version, observed, undercounts }]) => [
    name,
    { version, observed: formatList(observed), doubts: undercounts },
  ]);
  return JSON.stringify({ basis, namespaces: stored });
}

/** Returns undefined if the item is gone, or has been written over. */
export async function readBreakdown(table: Table, keys: LedgerKeys, ref: BreakdownRef): Promise<Breakdown | undefined> {
  const item = await table.get(keyOf(keys, ref.slot));
  if (item?.digest !== ref.digest) return undefined;
  const json = brotliDecompressSync(Buffer.from(String(checkFormat(item).packed), 'base64')).toString();
  const { basis, namespaces }: { basis: string; namespaces: [string, StoredUsage][] } = JSON.parse(json);
  const decode = ({ version, observed, doubts }: StoredUsage): NamespaceUsage => ({
    version,
    observed: parseList(observed),
    undercounts: doubts,
  });
  return { basis, namespaces: new Map(namespaces.map(([name, usage]) => [name, decode(usage)])) };
}

/**
 * Stores `breakdown`, unless it is the one that `present` names. Call it before the commit that is to name it.
 * Returns undefined for one that is too large, and the next recount then lists every namespace.
 */
export async function writeBreakdown(
  { table, clock }: Pick<Cluster, 'table' | 'clock'>,
  keys: LedgerKeys,
  breakdown: Breakdown,
  present: BreakdownRef | undefined,
): Promise<BreakdownRef | undefined> {
  const json = encode(breakdown);
  const ref = { slot: present?.slot === 0 ? 1 : 0, digest: digest(json) };
  if (present?.digest === ref.digest) return present;
  const packed = brotliCompressSync(json, { params: { [constants.BROTLI_PARAM_QUALITY]: 5 } }).toString('base64');
  if (packed.length > MAX_BYTES) return undefined;
  const ttl = Math.ceil((clock.now() + LIFETIME) / SECOND);
  await table.put({ ...keyOf(keys, ref.slot), v: LEDGER_FORMAT, digest: ref.digest, packed, ttl });
  return ref;
}

export async function removeBreakdowns(table: Table, keys: LedgerKeys): Promise<void> {
  await Promise.all(SLOTS.map((slot) => table.delete(keyOf(keys, slot))));
}
