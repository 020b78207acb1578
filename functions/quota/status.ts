import { isDeepStrictEqual } from 'node:util';
import type { MergePatch } from '../../lib/kube/client.ts';
import { type Condition, isConditionTrue, removeConditions, setConditions } from '../../lib/kube/conditions.ts';
import { listNames } from '../../lib/list-names.ts';
import { isLimitName } from './crds/limit-names.ts';
import { withoutTrash } from './evaluators/trash.ts';
import { consumerOf, consumersOf, isTrashName } from './names.ts';
import { isShared, type Quota, type QuotaObject, shownNames } from './quota.ts';
import type { Recount } from './recount/recount.ts';
import {
  add,
  amountOf,
  EMPTY,
  formatList,
  mask,
  type Quantities,
  type ResourceList,
  subtractNonNegative,
} from './resource-list.ts';
import { surplusKinds } from './store/capacity.ts';
import { type Counter, effectiveLimits, observedByAll } from './store/counter.ts';
import { ledgerKeysOf, parseMember } from './store/ledger-keys.ts';

/** Keeps the status of a quota over thousands of namespaces within what the API server stores. */
const MAX_SHARES_SHOWN = 500;
const MAX_SHARE_BYTES = 512 * 1024;

const ownLimits = ({ object }: Quota): Quantities =>
  Object.fromEntries(Object.entries(object.spec?.hard ?? {}).map(([name, limit]) => [name, String(limit)]));

/** Whether the status reflects the quota's present spec. It is first written once the webhook enforces that spec. */
export function statusIsCurrent(quota: Quota): boolean {
  const { status, metadata } = quota.object;
  if (isShared(quota)) return status?.observedGeneration === metadata.generation;
  return isDeepStrictEqual(status?.hard ?? {}, ownLimits(quota));
}

/** The reason of an `Enforced` condition that is false although the webhook enforces the quota's other limits. */
const UNKNOWN_NAMES = 'UnknownNames';

/** Whether the status says that the webhook enforces the quota as it now reads. */
export function showsEnforced(quota: Quota): boolean {
  const conditions = quota.object.status?.conditions;
  const isInEffect =
    isConditionTrue(conditions, 'Enforced') || conditions?.some(({ reason }) => reason === UNKNOWN_NAMES);
  return statusIsCurrent(quota) && (!isShared(quota) || Boolean(isInEffect));
}

/** The names of a SharedQuota that limit nothing. The API server refuses them, unless they were stored before it did. */
export const misspelledNames = ({ object }: Quota): string[] =>
  Object.keys(object.spec?.hard ?? {}).filter((name) => !isLimitName(name));

/** The limits in force, under the names that users are shown. */
export function shownLimits({ quota, counter }: { quota: Quota; counter: Counter }, cluster: string): ResourceList {
  const limits = effectiveLimits(quota.hard, counter, ledgerKeysOf(cluster, quota).member);
  return new Map(shownNames(quota, observedByAll(counter)).map((name) => [name, amountOf(limits, name)]));
}

export function countedNames({ quota, counter, unlisted }: Recount): string[] {
  const uncounted = new Set<string | undefined>([...consumersOf(unlisted), ...surplusKinds(quota)]);
  return shownNames(quota, observedByAll(counter)).filter((name) => !uncounted.has(consumerOf(name)));
}

/** Where every name of every namespace would not fit, the zeros are left out, and then the last namespaces. */
function namespaceShares({ quota, observedByNamespace }: Recount, limits: ResourceList): object[] {
  // A deleted namespace is among them while it has volumes in the trash.
  const namespaces = [...new Set([...quota.namespaces, ...observedByNamespace.keys()])].toSorted();
  const shares = (namesOf: (used: ResourceList) => Iterable<string>): object[] =>
    namespaces.slice(0, MAX_SHARES_SHOWN).map((namespace) => {
      const used = observedByNamespace.get(namespace) ?? EMPTY;
      return { namespace, used: formatList(used, namesOf(used)) };
    });
  const whole = shares(() => limits.keys());
  if (JSON.stringify(whole).length <= MAX_SHARE_BYTES) return whole;
  let bytes = 0;
  return shares((used) => subtractNonNegative(used).keys()).filter((share) => {
    bytes += JSON.stringify(share).length;
    return bytes <= MAX_SHARE_BYTES;
  });
}

function condition(type: string, reasons: [good: string, bad: string], problems: string[]): Condition {
  const good = problems.length === 0;
  const message = good ? '' : listNames(problems);
  return { type, status: good ? 'True' : 'False', reason: reasons[good ? 0 : 1], message };
}

function enforcedCondition(unenforced: string | undefined, misspelled: string[] = []): Condition {
  if (unenforced) return condition('Enforced', ['WebhookInEffect', 'NotEnforced'], [unenforced]);
  const problem = `Nothing is limited by ${listNames(misspelled)}. Any other limit holds`;
  return condition('Enforced', ['WebhookInEffect', UNKNOWN_NAMES], misspelled.length > 0 ? [problem] : []);
}

/** Turns a SharedQuota's `Enforced` condition false and leaves the rest. Returns undefined if it says this already. */
export function unenforcedPatch(object: QuotaObject, why: string, now: number): MergePatch | undefined {
  const present = object.status?.conditions ?? [];
  const conditions = setConditions(present, [enforcedCondition(why)], now);
  return isDeepStrictEqual(present, conditions) ? undefined : { status: { conditions } };
}

/** Another pool member's limits, with only those of its trash budgets that this quota shows too. */
export const shownOfMember = (hard: ResourceList, ownShown: ResourceList): ResourceList =>
  new Map([...hard].filter(([name]) => !isTrashName(name) || ownShown.has(name)));

function poolStatus({ quota, counter }: Recount, limits: ResourceList): { pool: object; disagreements: string[] } {
  const members = [...counter.members]
    .toSorted(([a], [b]) => a.localeCompare(b))
    .flatMap(([id, { count }]) =>
      count ? [{ ...count, ...parseMember(id), hard: shownOfMember(count.hard, limits) }] : [],
    );
  const names = new Set(members.flatMap(({ hard }) => [...hard.keys()]));
  const disagreements = [...names].flatMap((name) => {
    const limitOf = (hard: ResourceList): string | undefined => formatList(hard)[name];
    if (new Set(members.map(({ hard }) => limitOf(hard))).size === 1) return [];
    const each = members.map(({ cluster, hard }) => `${limitOf(hard) ?? 'not counted'} in ${cluster}`);
    return [`${name} is ${each.join(' and ')} (the smallest applies)`];
  });
  const observed = add(members.map((member) => member.observed));
  const pool = {
    name: quota.pool,
    used: formatList(observed, limits.keys()),
    reserved: formatList(withoutTrash(subtractNonNegative(counter.total, observed)), limits.keys()),
    members: members.map(({ cluster, name, hard, observed: own }) => ({
      cluster,
      name,
      hard: formatList(hard),
      used: formatList(own, hard.keys()),
    })),
  };
  return { pool, disagreements };
}

function sharedStatus(recount: Recount, cluster: string, now: number, unenforced?: string): object {
  const { quota, observed, counted, problems } = recount;
  const limits = shownLimits(recount, cluster);
  const lowered = formatList(limits, mask(limits, subtractNonNegative(quota.hard, limits)).keys());
  const { pool, disagreements } = quota.pool ? poolStatus(recount, limits) : { pool: undefined, disagreements: [] };
  const changes = [
    condition('Counted', ['AllCounted', 'NotCounted'], problems),
    ...(pool ? [condition('LimitsAgree', ['LimitsAgree', 'LimitsDiffer'], disagreements)] : []),
    enforcedCondition(unenforced, misspelledNames(quota)),
  ];
  const current = removeConditions(quota.object.status?.conditions, pool ? [] : ['LimitsAgree']);
  const inForce = Object.entries(ownLimits(quota)).filter(([name]) => quota.hard.has(name));
  return {
    observedGeneration: quota.object.metadata.generation,
    hard: { ...formatList(limits), ...Object.fromEntries(inForce), ...lowered },
    used: formatList(observed, countedNames(recount)),
    reserved: formatList(subtractNonNegative(counted, observed), limits.keys()),
    namespaces: namespaceShares(recount, limits),
    conditions: setConditions(current, changes, now),
    ...(pool && { pool }),
  };
}

const isMap = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** The merge patch that leaves exactly `wanted`. */
export function replacing(present: unknown, wanted: unknown): unknown {
  if (!isMap(present) || !isMap(wanted)) return wanted;
  return Object.fromEntries([
    ...Object.keys(present).map((key) => [key, null]),
    ...Object.entries(wanted).map(([key, value]) => [key, replacing(present[key], value)]),
  ]);
}

/** Undefined if the status says this already. */
export function statusPatch(
  recount: Recount,
  cluster: string,
  now: number,
  unenforced?: string,
): MergePatch | undefined {
  const { quota, observed } = recount;
  // As in Kubernetes, a ResourceQuota's status has only the names of its spec.
  const hard = ownLimits(quota);
  const names = countedNames(recount).filter((name) => Object.hasOwn(hard, name));
  const lists = Object.entries({ hard, used: formatList(observed, names) });
  const wanted = isShared(quota)
    ? sharedStatus(recount, cluster, now, unenforced)
    : Object.fromEntries(lists.filter(([, list]) => Object.keys(list).length > 0));
  const present = quota.object.status ?? {};
  return isDeepStrictEqual(present, wanted) ? undefined : { status: replacing(present, wanted) };
}
