import { MINUTE, SECOND } from '../../../lib/clock.ts';
import {
  type Change,
  type Condition,
  checkFormat,
  type Item,
  type Key,
  LEDGER_FORMAT,
  type Table,
} from '../../../lib/ledger/table.ts';
import type { ClassVersion } from '../evaluators/classes.ts';
import {
  add,
  amountOf,
  difference,
  EMPTY,
  formatList,
  parseList,
  type ResourceList,
  smaller,
} from '../resource-list.ts';
import type { BreakdownRef } from './breakdown.ts';
import type { LedgerKeys } from './ledger-keys.ts';

/** What a member's last recount found. */
export interface Count {
  /** The quota's name. */
  name: string;
  /** Only in a pool, whose other members cannot read the quota. */
  hard: ResourceList;
  /** Of the listed objects. */
  observed: ResourceList;
  /** The true usage: the listed objects and the reservations whose write may still land. */
  counted: ResourceList;
  /** The names whose objects could not be listed. Their `used` stays as it was. */
  unlisted?: string[];
  /** When the recount began. */
  countedAt: number;
  /** The reconciler made this recount, and writes it to the quota's status. It is stored as `shown`. */
  updatesStatus: boolean;
  /** If some namespaces were carried over from the recount before, the ones that this recount was asked to list. */
  onlyChangedIn?: string[];
  breakdown?: BreakdownRef;
  /** Kept for when a class is replaced or deleted before the volumes that it made. */
  classVersions: ClassVersion[];
  /** The drivers that Stowage served. Older counts do not say. */
  servedDrivers?: string[];
}

/** One quota's part of a counter. A quota outside any pool is the only member of its own counter. */
export interface Member {
  /** The true usage at the last recount, plus every grant since. While the quota exists, only a recount lowers it. */
  used: ResourceList;
  /** The last grant's number. */
  seq: number;
  /** Every grant up to this number has been recorded or voided. */
  settled: number;
  /** A random token. A recount commits only if it is unchanged. Each commit, and each discounted grant, replaces it. */
  epoch: string;
  leasedUntil: number;
  fingerprint?: string;
  count?: Count;
}

/** The ledger item against which admission checks a limit. */
export interface Counter {
  /** The sum of the members' `used`. */
  total: ResourceList;
  members: ReadonlyMap<string, Member>;
  /** In a pool, by cluster: the last restore after which it had every share recounted. It is stored as `era`. */
  restoreIds: ReadonlyMap<string, string>;
}

interface Grant {
  charge: ResourceList;
  limits: ResourceList;
  fingerprint: string;
  /** Set for a discounted grant: one that does not charge again what this epoch's recount counted for the same objects. */
  discountedAt?: { epoch: string; nextEpoch: string };
}

/** Tidies up after a quota whose deletion went unseen. A pool's counter never expires. */
const IDLE_LIFETIME = 30 * 24 * 60 * MINUTE;
/** One write changes at most this many names, since a DynamoDB expression may have 4 KB. */
const MAX_NAMES_MOVED = 100;
const MEMBER_FIELDS = ['seq', 'settled', 'epoch', 'lease', 'fingerprint', 'count'];

/** The item is flat, because DynamoDB adds to top-level attributes most cheaply: `total|<name>`, `seq|<member>`, … */
const field = (...parts: string[]): string => parts.join('|');

function under(item: Item, ...parts: string[]): [string, Item[string]][] {
  const prefix = field(...parts, '');
  return Object.entries(item).flatMap(([name, value]) =>
    name.startsWith(prefix) ? [[name.slice(prefix.length), value]] : [],
  );
}

const amountsUnder = (item: Item, ...parts: string[]): ResourceList =>
  new Map(under(item, ...parts).map(([name, amount]) => [name, BigInt(amount as number | bigint)]));

function encodeCount({ hard, observed, counted, updatesStatus, ...rest }: Count): string {
  const lists = { hard: formatList(hard), observed: formatList(observed), counted: formatList(counted) };
  return JSON.stringify({ ...rest, ...lists, shown: updatesStatus });
}

function decodeCount(text: string): Count {
  const { hard, observed, counted, shown, classes = [], ...rest } = JSON.parse(text);
  // An older count has `classes` instead: parameters by label, with no dates. Each is read as the oldest version.
  const classVersions = (classes as [string, object][]).map(([label, parameters]) => ({
    label,
    uid: '',
    driver: '',
    parameters,
    since: 0,
  }));
  const lists = { hard: parseList(hard), observed: parseList(observed), counted: parseList(counted) };
  return { classVersions, ...rest, ...lists, updatesStatus: shown };
}

function decode(item: Item | undefined): Counter {
  if (!item) return { total: EMPTY, members: new Map(), restoreIds: new Map() };
  const members = under(checkFormat(item), 'epoch').map(([id, epoch]): [string, Member] => {
    const count = item[field('count', id)];
    const member = {
      used: amountsUnder(item, 'used', id),
      seq: Number(item[field('seq', id)]),
      settled: Number(item[field('settled', id)]),
      epoch: String(epoch),
      leasedUntil: Number(item[field('lease', id)] ?? 0),
      fingerprint: item[field('fingerprint', id)] as string | undefined,
      count: count === undefined ? undefined : decodeCount(String(count)),
    };
    return [id, member];
  });
  const restoreIds = new Map(under(item, 'era').map(([cluster, id]) => [cluster, String(id)]));
  return { total: amountsUnder(item, 'total'), members: new Map(members), restoreIds };
}

export async function readCounter(table: Table, key: Key): Promise<Counter> {
  return decode(await table.get(key));
}

/** What the last recounts of all members of the counter have listed. */
export const observedByAll = ({ members }: Counter): ResourceList =>
  add(members.values().map(({ count }) => count?.observed));

/** For each of a quota's own limits, the smallest that any member has. */
export function effectiveLimits(own: ResourceList, { members }: Counter, self: string): ResourceList {
  const others = [...members].flatMap(([id, { count }]) => (id !== self && count ? [count.hard] : []));
  const smallest = (name: string, limit: bigint): bigint =>
    others.reduce((least, hard) => smaller(least, hard.get(name) ?? least), limit);
  return new Map([...own].map(([name, limit]) => [name, smallest(name, limit)]));
}

/** The writes to one member's part of a counter. */
export class CounterWriter {
  readonly #table: Table;
  readonly #keys: LedgerKeys;

  constructor(table: Table, keys: LedgerKeys) {
    this.#table = table;
    this.#keys = keys;
  }

  /** Numbers start from the clock, so a member that leaves and comes back never meets one of its old records. */
  async open(now: number, epoch: string): Promise<void> {
    const first = Math.floor(now) * 1000;
    const changes = [{ path: 'v', set: LEDGER_FORMAT }, ...this.#set({ epoch, seq: first, settled: first })];
    await this.#update([...changes, ...this.#keepAlive(now)], [{ path: this.#own('epoch'), is: 'absent' }]);
  }

  /** Adds the charge and returns the grant's number, or undefined if it no longer fits. A repeat wastes a number. */
  async grant({ charge, limits, fingerprint, discountedAt }: Grant): Promise<number | undefined> {
    const changes = [...this.#add(charge), { path: this.#own('seq'), add: 1 }];
    const conditions = [this.#is('fingerprint', fingerprint)];
    for (const [name, amount] of charge) {
      const path = field('total', name);
      const room = amountOf(limits, name) - amount;
      conditions.push({
        any: [
          { path, is: 'absent' },
          { path, is: '<=', value: room },
        ],
      });
    }
    if (discountedAt) {
      // A recount that is under way may find that object gone, and give back its room without seeing that this grant
      // has taken it over. Replacing the epoch makes that recount fail.
      conditions.push(this.#is('epoch', discountedAt.epoch));
      changes.push(...this.#set({ epoch: discountedAt.nextEpoch }));
    }
    const item = await this.#update(changes, conditions);
    return item && Number(item[this.#own('seq')]);
  }

  /** Keeps other workers from recounting at the same time. That only spares work: no guarantee depends on it. */
  async lease(seen: Member, until: number): Promise<boolean> {
    const free: Condition = { any: [{ path: this.#own('lease'), is: 'absent' }, this.#is('lease', seen.leasedUntil)] };
    return Boolean(await this.#update(this.#set({ lease: until }), [this.#is('epoch', seen.epoch), free]));
  }

  async release(until: number): Promise<void> {
    await this.#update([{ path: this.#own('lease'), remove: true }], [this.#is('lease', until)]);
  }

  /** No grant is made until a recount that begins after this has listed every namespace. */
  async invalidate(epoch: string): Promise<void> {
    const changes: Change[] = [{ path: this.#own('fingerprint'), remove: true }, ...this.#set({ epoch })];
    await this.#update(changes, [{ path: this.#own('epoch'), is: 'present' }]);
  }

  async noteRestore(cluster: string, restoreId: string): Promise<void> {
    await this.#update([{ path: field('era', cluster), set: restoreId }], [{ path: 'v', is: 'present' }]);
  }

  /**
   * Moves `used` by a difference, which keeps the grants that were made since `read`. Where too many names move for one
   * write, each write replaces the epoch, so that none applies twice and no other recount commits between them.
   */
  async commit(
    began: Member,
    read: Member,
    next: { epoch: string; fingerprint: string; count: Count },
  ): Promise<Counter | undefined> {
    const { epoch, fingerprint, count } = next;
    const moves = [...difference(count.counted, read.used)];
    let current = began.epoch;
    const inEpoch = (): Condition[] => [this.#is('epoch', current)];
    while (moves.length > MAX_NAMES_MOVED) {
      const part = new Map(moves.splice(0, MAX_NAMES_MOVED));
      const interim = `${epoch}/${moves.length}`;
      if (!(await this.#update([...this.#add(part), ...this.#set({ epoch: interim })], inEpoch()))) return undefined;
      current = interim;
    }
    const changes: Change[] = [
      ...this.#add(new Map(moves)),
      ...this.#set({ epoch, fingerprint, settled: read.seq, count: encodeCount(count) }),
      { path: this.#own('lease'), remove: true },
      ...this.#keepAlive(count.countedAt),
    ];
    const item = await this.#update(changes, inEpoch());
    return item && decode(item);
  }

  /** Takes the member and its share out of the counter, unless it has changed since it was `seen`. */
  async close(seen: Member): Promise<boolean> {
    const own = [
      ...MEMBER_FIELDS.map((name) => this.#own(name)),
      ...seen.used.keys().map((name) => field('used', this.#keys.member, name)),
    ];
    const changes: Change[] = [
      ...[...seen.used].map(([name, amount]) => ({ path: field('total', name), add: -amount })),
      ...own.map((path) => ({ path, remove: true as const })),
    ];
    return Boolean(await this.#update(changes, [this.#is('epoch', seen.epoch), this.#is('seq', seen.seq)]));
  }

  #own(name: string): string {
    return field(name, this.#keys.member);
  }

  #is(name: string, value: string | number): Condition {
    return { path: this.#own(name), is: '=', value };
  }

  #set(values: Record<string, string | number>): Change[] {
    return Object.entries(values).map(([name, set]) => ({ path: this.#own(name), set }));
  }

  #add(amounts: ResourceList): Change[] {
    return [...amounts].flatMap(([name, amount]) => [
      { path: field('total', name), add: amount },
      { path: field('used', this.#keys.member, name), add: amount },
    ]);
  }

  #keepAlive(now: number): Change[] {
    return this.#keys.pool ? [] : [{ path: 'ttl', set: Math.ceil((now + IDLE_LIFETIME) / SECOND) }];
  }

  #update(changes: Change[], all: Condition[]): Promise<Item | undefined> {
    return this.#table.update(this.#keys.counter, changes, { all });
  }
}
