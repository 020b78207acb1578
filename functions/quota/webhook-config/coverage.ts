import { digest } from '../../../lib/digest.ts';
import type { Requirement } from '../../../lib/kube/selectors.ts';
import type { ResourceName } from '../names.ts';
import { NOT_EXEMPT } from '../quota.ts';

/** The requests for some kinds in the namespaces that a selector picks. */
export interface Coverage {
  selector: Requirement[];
  resources: ResourceName[];
}

/** A coverage that gets one hook. Its `id` stays the same while namespaces join and leave it. */
export interface HookCoverage extends Coverage {
  id: string;
}

interface Group extends HookCoverage {
  members: Coverage[];
}

export const EVERY_RESOURCE = '*';

/** A ResourceQuota may name thousands of kinds. Past this many, one rule for every kind stands in for them. */
const MAX_RESOURCES = 100;
/** The exact hooks get this much, and the widened ones as much again, so the configuration fits etcd's 1.5 MiB. */
const MAX_BYTES = 400_000;
/** An allowance for a hook's certificate authority, conditions and managed fields, and for each of its rules. */
const HOOK_BYTES = 5000;
const RULE_BYTES = 120;

function unite(coverages: readonly Coverage[]): ResourceName[] {
  const names = new Set(coverages.flatMap(({ resources }) => resources));
  return names.has(EVERY_RESOURCE) || names.size > MAX_RESOURCES ? [EVERY_RESOURCE] : [...names].toSorted();
}

const valuesOf = (requirements: readonly Requirement[]): string[] =>
  [...new Set(requirements.flatMap(({ values = [] }) => values))].toSorted();

/**
 * Returns a function that finds the `In` requirement by which a selector most likely differs from the others: the one
 * whose label has the most values among them all.
 */
function distinguishing(coverages: readonly Coverage[]): (coverage: Coverage) => Requirement | undefined {
  const listing = ({ selector }: Coverage): Requirement[] => selector.filter(({ operator }) => operator === 'In');
  const byLabel = Map.groupBy(coverages.flatMap(listing), ({ key }) => key);
  const counts = new Map([...byLabel].map(([key, requirements]) => [key, valuesOf(requirements).length]));
  const countOf = ({ key }: Requirement): number => counts.get(key) ?? 0;
  return (coverage) =>
    listing(coverage)
      .toSorted((a, b) => countOf(a) - countOf(b))
      .at(-1);
}

/**
 * Joins selectors that differ only in the values of one label. Exact groups also agree in their kinds, so they cover
 * nothing that their members do not. Widened groups keep only that label, and take all of their members' kinds.
 */
function group(coverages: readonly Coverage[], precision: 'exact' | 'widened'): Group[] {
  const distinguish = distinguishing(coverages);
  const parts = coverages.map((coverage) => {
    const varying = distinguish(coverage);
    const common = precision === 'exact' ? coverage.selector.filter((each) => each !== varying) : [NOT_EXEMPT];
    const id = digest([common, varying?.key, precision === 'exact' ? coverage.resources : precision]);
    return { id, common, varying, coverage };
  });
  return [...Map.groupBy(parts, ({ id }) => id)].map(([id, own]) => {
    const common = own[0]?.common ?? [];
    const varying = own.flatMap((part) => part.varying ?? []);
    const selector = varying[0] ? [...common, { ...varying[0], values: valuesOf(varying) }] : common;
    const members = own.map(({ coverage }) => coverage);
    return { id, selector, resources: unite(members), members };
  });
}

/** Keeps the groups that serve the most quotas for their size, so that an outsized quota crowds out no other. */
function keepWithinSize(groups: readonly Group[]): { kept: Group[]; left: Coverage[] } {
  const sized = groups.map((each) => {
    const bytes =
      HOOK_BYTES + RULE_BYTES * each.resources.length + JSON.stringify([each.selector, each.resources]).length;
    return { each, bytes, share: bytes / each.members.length };
  });
  const kept: Group[] = [];
  const left: Coverage[] = [];
  let room = MAX_BYTES;
  for (const { each, bytes } of sized.toSorted((a, b) => a.share - b.share || a.each.id.localeCompare(b.each.id))) {
    if (bytes <= room) {
      room -= bytes;
      kept.push(each);
    } else {
      left.push(...each.members);
    }
  }
  return { kept, left };
}

/** Returns hooks that cover all of `wanted`. They cover more only where the exact ones would be too large to store. */
export function planHooks(wanted: readonly Coverage[]): HookCoverage[] {
  const limiting = wanted.filter(({ resources }) => resources.length > 0);
  const bySelector = Map.groupBy(limiting, ({ selector }) => JSON.stringify(selector));
  const distinct = [...bySelector.values()].map((own) => ({ selector: own[0]?.selector ?? [], resources: unite(own) }));
  const exact = keepWithinSize(group(distinct, 'exact'));
  const widened = keepWithinSize(group(exact.left, 'widened'));
  const everywhere =
    widened.left.length > 0 ? [{ id: 'all', selector: [NOT_EXEMPT], resources: unite(widened.left) }] : [];
  return [...exact.kept, ...widened.kept, ...everywhere]
    .map(({ id, selector, resources }) => ({ id, selector, resources }))
    .toSorted((a, b) => a.id.localeCompare(b.id));
}

function implies(narrow: Requirement, wide: Requirement): boolean {
  if (narrow.key !== wide.key || narrow.operator !== wide.operator) return false;
  const [fewer, more] = narrow.operator === 'NotIn' ? [wide, narrow] : [narrow, wide];
  return new Set(fewer.values).isSubsetOf(new Set(more.values));
}

/** Returns the kinds of `wanted` that no one coverage in `present` includes for all of its namespaces. */
export function uncovered(wanted: Coverage, present: readonly Coverage[]): ResourceName[] {
  const wider = present.filter(({ selector }) =>
    selector.every((wide) => wanted.selector.some((narrow) => implies(narrow, wide))),
  );
  const covered = new Set(wider.flatMap(({ resources }) => resources));
  return covered.has(EVERY_RESOURCE) ? [] : wanted.resources.filter((name) => !covered.has(name));
}
