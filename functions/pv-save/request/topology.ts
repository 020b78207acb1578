import type { CreateRequest, Topology } from '../../../lib/backends/backend.ts';
import { InputError } from '../../../lib/errors.ts';
import type { StorageClass } from '../../../lib/kube/objects.ts';

interface TopologyInputs {
  claimName: string;
  allowed: Topology[];
  /** The selected node's segment. */
  selected: Topology | undefined;
  strict: boolean;
  immediate: boolean;
}

/** The labels that a node has for all of `keys`, or undefined if it lacks one. */
export function segmentOf(labels: Record<string, string> | undefined, keys: string[]): Topology | undefined {
  const found = Object.entries(labels ?? {}).filter(([key]) => keys.includes(key));
  return found.length === new Set(keys).size ? Object.fromEntries(found) : undefined;
}

/** Every combination of values that a class's `allowedTopologies` permits. */
export function allowedSegments({ allowedTopologies = [] }: StorageClass): Topology[] {
  return allowedTopologies.flatMap(({ matchLabelExpressions = [] }) => {
    let segments: Topology[] = matchLabelExpressions.length > 0 ? [{}] : [];
    for (const { key, values } of matchLabelExpressions) {
      segments = segments.flatMap((segment) => values.map((value) => ({ ...segment, [key]: value })));
    }
    return segments;
  });
}

const contains = (outer: Topology, inner: Topology): boolean =>
  Object.entries(outer).every(([key, value]) => inner[key] === value);

const describe = (segment: Topology): string =>
  Object.entries(segment)
    .map((pair) => pair.join('='))
    .join(',');

/** By number of keys, then by keys and values: the sidecar's order, so a StatefulSet spreads as it did before. */
function sortedUnique(segments: Topology[]): Topology[] {
  const rank = (segment: Topology): string => {
    const keys = Object.keys(segment).sort();
    return [String(keys.length).padStart(4), ...keys.flatMap((key) => [key, segment[key]])].join('\0');
  };
  const byRank = new Map(segments.map((segment) => [rank(segment), segment]));
  return [...byRank].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, segment]) => segment);
}

function fnv1(text: string): number {
  return Buffer.from(text).reduce((hash, byte) => Math.imul(hash, 0x01000193) ^ byte, 0x811c9dc5) >>> 0;
}

/** The claims of one StatefulSet pod get the same topology, and consecutive pods get consecutive ones. */
function spreadIndex(claimName: string, places: number): number {
  const [, set = '', ordinal] = /([^-]*)-(\d+)$/.exec(claimName) ?? [];
  const numbered = ordinal !== undefined && Number(ordinal) < 2 ** 32;
  return ((numbered ? fnv1(set) + Number(ordinal) : fnv1(claimName)) >>> 0) % places;
}

/** Whether `requirementFor` needs the segments of all nodes. */
export function needsAllNodes({ allowed, selected, strict, immediate }: TopologyInputs): boolean {
  return allowed.length === 0 && (selected ? !strict : immediate);
}

export function requirementFor(inputs: TopologyInputs, nodeSegments: Topology[]): CreateRequest['topology'] {
  const { claimName, allowed, selected, strict } = inputs;
  if (selected && allowed.length > 0 && !allowed.some((segment) => contains(segment, selected))) {
    throw new InputError(`the selected node is in ${describe(selected)}, which allowedTopologies does not permit`);
  }
  if (selected && strict) return { requisite: [selected], preferred: [selected] };
  if (allowed.length === 0 && !needsAllNodes(inputs)) return undefined;

  const requisite = sortedUnique(allowed.length > 0 ? allowed : nodeSegments);
  if (requisite.length === 0) throw new InputError("no node has the driver's topology keys yet");
  const first = selected
    ? requisite.findIndex((segment) => contains(segment, selected))
    : spreadIndex(claimName, requisite.length);
  if (first < 0) throw new InputError("the selected node's topology changed while it was being read");
  return { requisite, preferred: [...requisite.slice(first), ...requisite.slice(0, first)] };
}
