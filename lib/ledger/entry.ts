import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib';
import * as z from 'zod';
import { viewSchema } from '../runtime/view.ts';
import { validate } from '../validate.ts';
import { checkFormat, type Item, LEDGER_FORMAT } from './table.ts';

/** The fields that an entry and its ledger item have under the same names. */
const entryFields = z.object({
  object: z.object({ kind: z.string(), namespace: z.string(), name: z.string(), uid: z.string() }),
  /** New with every write. */
  revision: z.string(),
  createdAt: z.number(),
  /** A digest of the desired state. `attempts` and `notBefore` count only while it is unchanged. */
  fingerprint: z.string(),
  attempts: z.number(),
  /** The attempts that got the default backoff. An attempt that chose its own delay does not lengthen that backoff. */
  failures: z.number().optional(),
  /** Set while a worker has the lease, and still set if that worker died. */
  leasedUntil: z.number().optional(),
  /** When the next attempt is due. */
  notBefore: z.number().optional(),
  lastError: z.string().optional(),
  /** The views of the last request that had any. The sweep passes them on to the next attempt. */
  views: z.array(viewSchema).optional(),
});

/** One controller's unfinished work on one object. It exists until the work is done, and can outlive the object. */
export interface Entry<State = unknown> extends z.output<typeof entryFields> {
  controller: string;
  /** The cluster's `restoreId` when the lease was last taken. If that has changed, the entry may be from a backup. */
  restoreId?: string;
  /** Names the one copy of the request that stays in the queue until `notBefore`. */
  retryToken?: string;
  /** The controller's own durable state. It never holds a secret's value. */
  state?: State;
}

/** The controller that an entry belongs to. */
export interface EntryOwner<State = unknown> {
  /** Also the name of its folder, its function and its queue, and its key under `concerns` in the settings. */
  name: string;
  /** The schema of its entries' state. A codec may map the stored names to others. */
  state: z.ZodType<State>;
  /** Returns the part of a state that is still valid after a restore from a backup. By default all of it is. */
  afterRestore?(state: State): State;
}

/** The schema for a controller whose entries hold only a lease or a backoff. */
export const NO_STATE = z.undefined();

export const isRunning = (entry: Entry, now: number): boolean => (entry.leasedUntil ?? 0) > now;

/** When a worker may next take the entry's lease. */
export const dueAt = (entry: Entry): number => entry.leasedUntil ?? entry.notBefore ?? 0;

/** A DynamoDB item holds 400 KB, and a create request that lists a large cluster's nodes is several times that. */
const PACK_ABOVE = 100_000;

/** An entry's attributes under the names that ledger format 1 gives them. */
const storedEntry = z.object({
  concern: z.string(),
  ...entryFields.shape,
  era: z.string().optional(),
  sleeper: z.string().optional(),
  /** The state as JSON. */
  state: z.string().optional(),
  /** A large state's JSON, compressed with Brotli, in base64. */
  packedState: z.string().optional(),
});

function stateAttributes(state: unknown): { state?: string; packedState?: string } {
  const json: string | undefined = JSON.stringify(state);
  if (!json || json.length <= PACK_ABOVE) return { state: json };
  const packed = brotliCompressSync(json, { params: { [constants.BROTLI_PARAM_QUALITY]: 5 } });
  return { packedState: packed.toString('base64') };
}

export function entryToAttributes<State>(
  { controller, retryToken, restoreId: era, state, ...fields }: Entry<State>,
  owner: EntryOwner<State>,
): z.output<typeof storedEntry> & { v: number } {
  const stored = state === undefined ? undefined : z.encode(owner.state, state);
  return { v: LEDGER_FORMAT, concern: controller, ...fields, era, sleeper: retryToken, ...stateAttributes(stored) };
}

/** Throws, naming the field, if the item is not an entry that `owner` understands. */
export function entryFromItem<State>(item: Item, owner: EntryOwner<State>): Entry<State> {
  const source = `ledger item ${item.sk}`;
  const { concern, sleeper, era, state, packedState, ...fields } = validate(storedEntry, checkFormat(item), source);
  const json = packedState ? brotliDecompressSync(Buffer.from(packedState, 'base64')).toString() : state;
  return {
    ...fields,
    controller: concern,
    retryToken: sleeper,
    restoreId: era,
    state: json === undefined ? undefined : validate(owner.state, JSON.parse(json), source, ['state']),
  };
}
