import { InputError } from '../../../lib/errors.ts';
import type { Candidate } from '../admission/fit.ts';
import { isMeasured } from '../evaluators/usage.ts';
import type { ResourceName } from '../names.ts';
import type { Quota } from '../quota.ts';
import type { ResourceList } from '../resource-list.ts';

/** A DynamoDB expression may have 4 KB, which holds a grant's conditions for this many names. */
const MAX_NAMES_CHARGED = 70;
/** Each kind costs a recount a discovery and a list. */
const MAX_KINDS = 300;
/** A DynamoDB item may have 400 KB. The rest is left for grants, and for what an item holds besides names. */
const MAX_ITEM_BYTES = 300_000;

/** A counter spells a name that is in use four times, beside its member's id and its figures. */
const bytesInCounter = (name: string): number => 4 * name.length + 200;
const bytesInRecord = (name: string): number => name.length + 50;
const total = (sizes: Iterable<number>): number => [...sizes].reduce((a, b) => a + b, 0);

/** The kinds that a quota limits beyond the most that are counted. */
export function surplusKinds({ resources }: Pick<Quota, 'resources'>): ResourceName[] {
  return [...resources.filter(isMeasured), ...resources.filter((kind) => !isMeasured(kind))].slice(MAX_KINDS);
}

export const tooManyKinds = ({ resources }: Quota): string =>
  `it limits ${resources.length} kinds, and Stowage counts only the first ${MAX_KINDS}`;

/** Why the ledger cannot take a request's charge, if it cannot. */
export function whyTooLarge(quota: Quota, resource: ResourceName, charge: ResourceList): string | undefined {
  if (surplusKinds(quota).includes(resource)) return tooManyKinds(quota);
  if (charge.size <= MAX_NAMES_CHARGED) return undefined;
  return `one request may raise at most ${MAX_NAMES_CHARGED} of its names, not ${charge.size}`;
}

export function assertFitsCounter(quota: Quota, counted: ResourceList): void {
  if (total(counted.keys().map(bytesInCounter)) <= MAX_ITEM_BYTES) return;
  throw new InputError(
    `${counted.size} names of ${quota.name} are in use, more than one counter holds: split the quota`,
  );
}

/** The first requests, as many as one grant and one record can hold. The others wait for the next round. */
export function oneRoundOf(candidates: readonly Candidate[]): Candidate[] {
  const names = new Set<string>();
  let bytes = 0;
  const end = candidates.findIndex(({ needs }, index) => {
    for (const name of needs.flatMap(({ charge }) => [...charge.keys()])) names.add(name);
    bytes += Math.max(0, ...needs.map(({ usage }) => total(usage.keys().map(bytesInRecord))));
    return index > 0 && (names.size > MAX_NAMES_CHARGED || bytes > MAX_ITEM_BYTES);
  });
  return candidates.slice(0, end < 0 ? undefined : end);
}
