import type * as models from '@kubernetes/client-node';
import type { PersistentVolume, Pod, Stored } from './objects.ts';
import { type Requirement, selects } from './selectors.ts';

export type Node = Stored<models.V1Node>;

type Labels = Record<string, string>;
type Term = { matchExpressions?: Requirement[]; matchFields?: Requirement[] };
type Taint = { key: string; value?: string; effect: string };

/** The nodes that can reach a PV's volume. */
export interface VolumeAffinity {
  /** Its node affinity. A node must match one of them. */
  terms?: Term[];
  /** Its zone and region labels, which bind only the nodes that have such a label. */
  labels?: Requirement[];
}

/** What decides whether a pod may be put on a node, apart from its volumes and the room that is left. */
export interface PodConstraints {
  nodeSelector?: Labels;
  terms?: Term[];
  tolerations?: Pod['spec']['tolerations'];
}

export interface NodeInfo {
  name: string;
  labels: Labels;
  /** The taints that prevent scheduling. A cordon counts as its taint. */
  taints: Taint[];
}

const ZONE = 'topology.kubernetes.io/zone';
const REGION = 'topology.kubernetes.io/region';
const CURRENT_KEYS = new Map([
  ['failure-domain.beta.kubernetes.io/zone', ZONE],
  ['failure-domain.beta.kubernetes.io/region', REGION],
]);
const PLACE_KEYS = [ZONE, REGION, ...CURRENT_KEYS.keys()];
const CORDON = 'node.kubernetes.io/unschedulable';

/** Each CSI driver may have a key of its own, such as `topology.ebs.csi.aws.com/zone`. */
const isZoneKey = (key: string): boolean => key.endsWith('/zone');
const currentKey = (key: string): string => CURRENT_KEYS.get(key) ?? key;

/** Returns undefined if every node can reach the volume. */
export function volumeAffinityOf({
  metadata: { labels: own = {} },
  spec,
}: PersistentVolume): VolumeAffinity | undefined {
  const given = spec.nodeAffinity?.required?.nodeSelectorTerms;
  // CSI migration renames the old keys of an in-tree PV before the scheduler compares them.
  const renamed = ({ matchExpressions, ...term }: Term): Term => ({
    ...term,
    matchExpressions: matchExpressions?.map((each) => ({ ...each, key: currentKey(each.key) })),
  });
  const terms = spec.csi || spec.local ? given : given?.map(renamed);
  const labels = PLACE_KEYS.flatMap((key) => (own[key] ? { key, operator: 'In', values: own[key].split('__') } : []));
  return terms || labels.length > 0 ? { terms, labels: labels.length > 0 ? labels : undefined } : undefined;
}

export const constraintsOf = ({ spec: { nodeSelector, affinity, tolerations } }: Pod): PodConstraints => ({
  nodeSelector,
  terms: affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms,
  tolerations,
});

export function nodeInfoOf({ metadata: { name, labels = {} }, spec = {} }: Node): NodeInfo {
  const cordon = spec.unschedulable ? [{ key: CORDON, effect: 'NoSchedule' }] : [];
  const taints = (spec.taints ?? []).filter(({ effect }) => effect !== 'PreferNoSchedule');
  return { name, labels, taints: [...cordon, ...taints] };
}

/** An empty term matches no node. */
function matchesOne(terms: Term[] | undefined, { name, labels }: NodeInfo): boolean {
  const matches = ({ matchExpressions = [], matchFields = [] }: Term): boolean =>
    matchExpressions.length + matchFields.length > 0 &&
    selects(matchExpressions, labels) &&
    selects(matchFields, { 'metadata.name': name });
  return terms?.some(matches) ?? true;
}

export function canReach(node: NodeInfo, { terms, labels = [] }: VolumeAffinity): boolean {
  const agrees = ({ key, values = [] }: Requirement): boolean =>
    values.includes(node.labels[key] ?? node.labels[currentKey(key)] ?? '');
  return matchesOne(terms, node) && (labels.every(agrees) || !PLACE_KEYS.some((key) => key in node.labels));
}

/** Why the pod may not be put on the node, if it may not. */
export function whyUnschedulable(
  node: NodeInfo,
  { nodeSelector = {}, terms, tolerations = [] }: PodConstraints,
): string | undefined {
  if (Object.entries(nodeSelector).some(([key, value]) => node.labels[key] !== value))
    return "outside the pod's nodeSelector";
  if (!matchesOne(terms, node)) return "outside the pod's node affinity";
  const isTolerated = (taint: Taint): boolean =>
    tolerations.some(
      ({ key, operator, value = '', effect }) =>
        (!effect || effect === taint.effect) &&
        (!key || key === taint.key) &&
        (operator === 'Exists' || value === (taint.value ?? '')),
    );
  const taint = node.taints.find((each) => !isTolerated(each));
  return taint && (taint.key === CORDON ? 'cordoned' : `tainted ${taint.key}`);
}

export const zoneOfNode = ({ labels }: NodeInfo): string | undefined =>
  labels[ZONE] ?? Object.entries(labels).find(([key]) => isZoneKey(key))?.[1];

function zonesIn(requirements: Requirement[] = []): string[] | undefined {
  return requirements.find(({ key, operator }) => isZoneKey(key) && operator === 'In')?.values;
}

/** The zones in which the volume can be used. Undefined if it is not confined to any. */
export function zonesOf({ terms = [], labels }: VolumeAffinity): string[] | undefined {
  const byTerm = terms.map(({ matchExpressions }) => zonesIn(matchExpressions));
  const isConfined = byTerm.length > 0 && byTerm.every(Boolean);
  return isConfined ? [...new Set(byTerm.flatMap((zones) => zones ?? []))] : zonesIn(labels);
}

/** Such as `kubernetes.io/hostname in (a) or metadata.name in (b)`. */
export function describeAffinity({ terms = [], labels = [] }: VolumeAffinity): string {
  const all = (requirements: Requirement[]): string =>
    requirements
      .map(({ key, operator, values }) => `${key} ${operator.toLowerCase()}${values ? ` (${values.join(', ')})` : ''}`)
      .join(' and ');
  const ways = terms.map(({ matchExpressions = [], matchFields = [] }) => all([...matchExpressions, ...matchFields]));
  return [...new Set([ways.join(' or '), all(labels)])].filter(Boolean).join(', and ');
}
