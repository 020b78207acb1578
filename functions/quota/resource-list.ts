import { formatBytes, formatDecimal, parseQuantity, UNIT } from '../../lib/kube/quantity.ts';

/** Exact amounts, in billionths, by quota name. A missing name is zero. */
export type ResourceList = ReadonlyMap<string, bigint>;
export type Quantities = Record<string, string>;

export const EMPTY: ResourceList = new Map();

/** DynamoDB adds numbers of up to 38 digits, so this leaves room for ten million such amounts in one sum. */
const BEYOND_ANY_LIMIT = 10n ** 31n;

export const amountOf = (amounts: ResourceList | undefined, name: string): bigint => amounts?.get(name) ?? 0n;
export const smaller = (a: bigint, b: bigint): bigint => (a < b ? a : b);
export const larger = (a: bigint, b: bigint): bigint => (a > b ? a : b);

/** Text that is no quantity counts as more than any limit. */
export function parseAmount(quantity: string | number): bigint {
  try {
    return larger(0n, smaller(parseQuantity(quantity), BEYOND_ANY_LIMIT));
  } catch {
    return BEYOND_ANY_LIMIT;
  }
}

/** A sum that is beyond any limit refuses as much as a larger one would, and still fits a DynamoDB number. */
export const saturate = (amounts: ResourceList): ResourceList =>
  new Map([...amounts].map(([name, amount]) => [name, smaller(amount, BEYOND_ANY_LIMIT)]));

export const MAX_LIMIT = BEYOND_ANY_LIMIT - 1n;

export const parseLimit = (quantity: string | number): bigint => smaller(parseAmount(quantity), MAX_LIMIT);

export function parseList(list: Record<string, string | number> | undefined): ResourceList {
  return new Map(Object.entries(list ?? {}).map(([name, quantity]) => [name, parseAmount(quantity)]));
}

function merge(all: Iterable<ResourceList | undefined>, combine: (a: bigint, b: bigint) => bigint): ResourceList {
  const result = new Map<string, bigint>();
  for (const amounts of all) {
    for (const [name, amount] of amounts ?? []) result.set(name, combine(amountOf(result, name), amount));
  }
  return result;
}

export const add = (all: Iterable<ResourceList | undefined>): ResourceList => merge(all, (a, b) => a + b);
export const max = (all: Iterable<ResourceList | undefined>): ResourceList => merge(all, larger);

/** `a` minus `b`, without the names on which they agree. */
export function difference(a: ResourceList, b: ResourceList): ResourceList {
  const negated = new Map([...b].map(([name, amount]) => [name, -amount]));
  return new Map([...add([a, negated])].filter(([, amount]) => amount !== 0n));
}

/** By how much `a` is above `b`, for the names where it is. */
export function subtractNonNegative(a: ResourceList, b: ResourceList = EMPTY): ResourceList {
  return new Map([...difference(a, b)].filter(([, amount]) => amount > 0n));
}

/** Only the names that `hard` limits. */
export function mask(hard: ResourceList, amounts: ResourceList): ResourceList {
  return new Map([...amounts].filter(([name]) => hard.has(name)));
}

const BYTES = /(^|[./])(storage|memory|ephemeral-storage|hugepages-[^/]+)$/;

export function formatAmount(name: string, amount: bigint): string {
  const decimal = formatDecimal(amount);
  if (!BYTES.test(name) || amount % UNIT !== 0n) return decimal;
  const binary = formatBytes(amount / UNIT);
  return binary.endsWith('i') && binary.length <= decimal.length + 1 ? binary : decimal;
}

/** As Kubernetes spells quantities, sorted by name. Each of `names` appears, even at zero. */
export function formatList(amounts: ResourceList, names: Iterable<string> = amounts.keys()): Quantities {
  return Object.fromEntries([...names].toSorted().map((name) => [name, formatAmount(name, amountOf(amounts, name))]));
}

/** As Kubernetes spells them in a refusal: `pods=2,requests.storage=1Gi`. */
export const spellList = (amounts: ResourceList, names: Iterable<string>): string =>
  Object.entries(formatList(amounts, names))
    .map((pair) => pair.join('='))
    .join(',');
