import { DAY } from '../../../../lib/clock.ts';
import type { ClaimSummary, Inventory, Owner, Reference, Sources, Time, User, UserSummary } from '../inventory.ts';
import { ANY, latest, namesOf, pathOf } from '../inventory.ts';

export type WithUsers = Inventory & Pick<Sources, 'claims' | 'pods' | 'workloads'>;

type Named = Pick<ClaimSummary, 'namespace' | 'name'>;

type Evidence = Reference['how'] | 'owner';

/** The combined evidence of all the objects that refer to one claim. */
export interface Use {
  /** The object that best explains why the claim exists. */
  user: User | Owner;
  evidence: Evidence;
  running: boolean;
  lastRan: Time;
  /** For a user that runs now and then, such as a CronJob: how long after its last run the claim still counts as in use. */
  pause: number;
  /** When the newest schedule was made. It may not have come round yet. */
  scheduledAt: Time;
}

/** Long enough for a monthly schedule. */
const SCHEDULE_PAUSE = 32 * DAY;
const PAUSES: Partial<Record<User['state'], number>> = { scheduled: SCHEDULE_PAUSE, standing: DAY, suspended: DAY };

/** The ways in which an object can refer to a claim, from the most certain to the least. */
const EVIDENCE: Evidence[] = ['name', 'owner', 'volume', 'pattern', 'derived', 'mention'];
/** Owner references can form a cycle. */
const MOST_OWNERS = 10;
const ORDINAL = /^(?<stem>.+)-(?<ordinal>0|[1-9]\d*)$/;

export const isUser = (user: User | Owner): user is User => 'state' in user;

export const isSure = (evidence: Evidence): boolean => evidence === 'name' || evidence === 'owner';

export const isInUse = ({ running, lastRan, pause, scheduledAt }: Use, now: number): boolean =>
  running || (pause > 0 && now - (lastRan ?? scheduledAt ?? -Infinity) < pause);

/**
 * Picks the user to name in a finding: the more certain reference, then the object without an owner, then the one that
 * ran last.
 */
function better(a: Use, b: Use): Use {
  const isOwned = ({ user }: Use): number => Number(isUser(user) && Boolean(user.owner));
  const ranAt = ({ user }: Use): number => (isUser(user) && user.lastRan) || 0;
  const order =
    EVIDENCE.indexOf(a.evidence) - EVIDENCE.indexOf(b.evidence) || isOwned(a) - isOwned(b) || ranAt(b) - ranAt(a);
  return order > 0 ? b : a;
}

function merge(a: Use | undefined, b: Use | undefined): Use | undefined {
  if (!a || !b) return a ?? b;
  return {
    ...better(a, b),
    running: a.running || b.running,
    lastRan: latest([a.lastRan, b.lastRan]),
    pause: Math.max(a.pause, b.pause),
    scheduledAt: latest([a.scheduledAt, b.scheduledAt]),
  };
}

/** `*` stands for any text. A regular expression could be made to backtrack by whoever writes the template. */
function matches(pattern: string, name: string): boolean {
  const [first = '', ...parts] = pattern.split(ANY);
  const last = parts.pop() ?? '';
  if (!name.startsWith(first)) return false;
  let from = first.length;
  for (const part of parts) {
    const at = name.indexOf(part, from);
    if (at < 0) return false;
    from = at + part.length;
  }
  return name.slice(from).endsWith(last);
}

/** `data-db-0` has `data`, `data-db`, `db`, `db-0` and so on. */
function partsOf(name: string): string[] {
  const words = name.split('-');
  return words.flatMap((_, from) => words.slice(from).map((_, more) => words.slice(from, from + more + 1).join('-')));
}

/** A StatefulSet that is scaled to zero may come back with any number of replicas, so it counts as having every ordinal. */
function hasOrdinal({ ordinals }: UserSummary, ordinal: number): boolean {
  const { start = 0, replicas = 0 } = ordinals ?? {};
  return replicas === 0 || (ordinal >= start && ordinal < start + replicas);
}

export const ordinalOf = ({ name }: Named): number => Number(ORDINAL.exec(name)?.groups?.ordinal);

/** By namespace, and then by name or pattern. Volumes are in the namespace ''. */
type Uses = Map<string, Map<string, Use | undefined>>;

/**
 * An index from claims to the objects that use them. Users of one name are merged as they are added, so a look-up takes
 * constant time.
 */
export class ClaimUsers {
  readonly #byUid = new Map<string, User>();
  readonly #names: Uses = new Map();
  readonly #patterns: Uses = new Map();
  readonly #derived: Uses = new Map();
  readonly #setsByStem = new Map<string, UserSummary[]>();
  readonly #inventory: Inventory;

  constructor(inventory: WithUsers) {
    const { pods, workloads, customUsers } = inventory;
    this.#inventory = inventory;
    const custom = customUsers?.users ?? [];
    for (const users of [pods, workloads, custom]) for (const user of users) this.#byUid.set(user.uid, user);
    for (const user of [...pods, ...workloads])
      for (const name of user.claims) this.#index(user, { namespace: user.namespace, name, how: 'name' });
    for (const user of [...workloads, ...custom]) for (const each of user.references ?? []) this.#index(user, each);
    for (const set of workloads) this.#indexStems(set);
  }

  /** `leftBy` is a StatefulSet that once had the claim's ordinal. Without `use`, nothing names or owns the claim. */
  of(claim: ClaimSummary): { use?: Use; leftBy?: UserSummary } {
    const { owner, volumeName } = claim;
    const sets = this.#setsOf(claim);
    const uses = [
      this.ofName(claim),
      volumeName ? this.ofVolume(volumeName) : undefined,
      // A StatefulSet also owns the claims that it has left behind.
      owner && !(owner.kind === 'StatefulSet' && sets.length > 0)
        ? this.#useBy(this.#byUid.get(owner.uid) ?? owner, 'owner')
        : undefined,
    ];
    // Names are guessed from only if no user is known. For a StatefulSet's claim, the set is better evidence than the
    // operator that made it.
    const use = uses.reduce(merge) ?? this.#guess(claim, sets.length === 0);
    return { use, leftBy: sets[0] };
  }

  /** The users that refer to this exact claim name, whether or not the claim exists. */
  ofName(claim: Named): Use | undefined {
    const sets = this.#setsOf(claim).filter((set) => hasOrdinal(set, ordinalOf(claim)));
    return [
      ...[claim.namespace, ANY].map((scope) => this.#names.get(scope)?.get(claim.name)),
      ...sets.map((set) => this.#useBy(set, 'name')),
    ].reduce(merge);
  }

  /** The users that name a PV, or its EBS volume. */
  ofVolume(pv: string): Use | undefined {
    return namesOf(this.#inventory, pv)
      .map((name) => this.#names.get('')?.get(name))
      .reduce(merge);
  }

  /** The object and its owners, as far up as they are known. */
  ownerChainOf(user: User | Owner): (User | Owner)[] {
    const line = [user];
    for (let last = user; isUser(last) && last.owner && line.length < MOST_OWNERS; line.push(last))
      last = this.#byUid.get(last.owner.uid) ?? last.owner;
    return line;
  }

  #setsOf(claim: Named): UserSummary[] {
    return this.#setsByStem.get(ORDINAL.exec(pathOf(claim))?.groups?.stem ?? '') ?? [];
  }

  #guess({ namespace, name }: ClaimSummary, mayBeDerived: boolean): Use | undefined {
    const uses = [namespace, ANY].flatMap((scope) => {
      const [patterns = [], derived] = [this.#patterns.get(scope), this.#derived.get(scope)];
      return [
        ...[...patterns].filter(([pattern]) => matches(pattern, name)).map(([, use]) => use),
        ...(derived && mayBeDerived ? partsOf(name).map((part) => derived.get(part)) : []),
      ];
    });
    return uses.reduce(merge, undefined);
  }

  #indexStems(set: UserSummary): void {
    for (const template of set.ordinals?.claimTemplates ?? []) {
      const stem = pathOf({ namespace: set.namespace, name: `${template}-${set.name}` });
      this.#setsByStem.set(stem, [...(this.#setsByStem.get(stem) ?? []), set]);
    }
  }

  #index(user: User, { namespace, name, how }: Reference): void {
    const index = how === 'pattern' ? this.#patterns : how === 'derived' ? this.#derived : this.#names;
    const uses = index.get(namespace) ?? new Map<string, Use | undefined>();
    index.set(namespace, uses.set(name, merge(uses.get(name), this.#useBy(user, how))));
  }

  /** An uncertain reference stops a claim from being reported as unused, but it can still be reported as idle. */
  #useBy(user: User | Owner, evidence: Evidence): Use {
    if (!isUser(user) || !isSure(evidence))
      return { user, evidence, running: false, lastRan: undefined, pause: 0, scheduledAt: undefined };
    const isOnSchedule = this.ownerChainOf(user).some((each) => isUser(each) && each.state === 'scheduled');
    return {
      user,
      evidence,
      running: user.state === 'running',
      lastRan: user.lastRan,
      pause: isOnSchedule ? SCHEDULE_PAUSE : (PAUSES[user.state] ?? 0),
      scheduledAt: user.state === 'scheduled' ? user.createdAt : undefined,
    };
  }
}
