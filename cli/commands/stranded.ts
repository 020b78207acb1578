import { count } from '../../lib/commands/format.ts';
import type { Pod } from '../../lib/kube/objects.ts';
import type { NodeInfo, PodConstraints, VolumeAffinity } from '../../lib/kube/placement.ts';
import { canReach, describeAffinity, whyUnschedulable, zoneOfNode, zonesOf } from '../../lib/kube/placement.ts';
import { listNames } from '../../lib/list-names.ts';

/** A pod's Bound claim whose volume only some nodes can reach. */
export interface PlacedVolume {
  claim: string;
  reach: VolumeAffinity;
}

/** A gated pod has not been offered to the scheduler yet. */
export const awaitsNode = ({ metadata, spec, status }: Pod): boolean =>
  !spec.nodeName && !spec.schedulingGates?.length && !metadata.deletionTimestamp && status?.phase === 'Pending';

export function describePlace({ claim, reach }: PlacedVolume): string {
  const zones = zonesOf(reach);
  const place = zones ? `is in ${zones.join(' or ')}` : `needs a node with ${describeAffinity(reach)}`;
  return `The volume of its claim ${claim} ${place}`;
}

export function describeZones(nodes: readonly NodeInfo[]): string {
  if (nodes.length === 0) return 'The cluster has no node';
  const zones = [...new Set(nodes.flatMap((node) => zoneOfNode(node) ?? []))];
  return zones.length > 0 ? `The cluster has nodes in ${listNames(zones, 12)}` : 'No node has a zone label';
}

function shareNoZone(volumes: readonly PlacedVolume[]): boolean {
  const [first, ...others] = volumes.map(({ reach }) => zonesOf(reach)).filter((zones) => zones !== undefined);
  return first !== undefined && !first.some((zone) => others.every((zones) => zones.includes(zone)));
}

/** A zone may have nodes and yet none that will do, as when the driver has not labelled them. */
function whyUnreached({ reach }: PlacedVolume, nodes: readonly NodeInfo[]): string {
  const zones = zonesOf(reach);
  if (!zones) return 'and there is none';
  const hasNodes = nodes.some((node) => zones.includes(zoneOfNode(node) ?? ''));
  return hasNodes ? `where no node has ${describeAffinity(reach)}` : 'where there is no node';
}

function obstacle(
  pod: PodConstraints,
  volumes: readonly PlacedVolume[],
  nodes: readonly NodeInfo[],
): string | undefined {
  const unreached = volumes.find(({ reach }) => !nodes.some((node) => canReach(node, reach)));
  if (unreached) return `${describePlace(unreached)}, ${whyUnreached(unreached, nodes)}`;

  const near = nodes.filter((node) => volumes.every(({ reach }) => canReach(node, reach)));
  const places = (): string => volumes.map(describePlace).join('. ');
  if (near.length === 0) return `${places()}. No node can reach them all`;
  // A pod that no node would take even without its volumes is not held up by them.
  const takesIt = (node: NodeInfo): boolean => !whyUnschedulable(node, pod);
  if (near.some(takesIt) || !nodes.some(takesIt)) return undefined;
  const objections = [...Map.groupBy(near, (node) => whyUnschedulable(node, pod))];
  const why = objections.map(([objection, own]) => `${count(own.length, 'node is', 'nodes are')} ${objection}`);
  return `${places()}. No node there will take the pod: ${listNames(why)}`;
}

/**
 * Says why a pod's volumes keep it off every node, if they do. Without `nodes` it can tell only that they are in
 * different zones. A pod that lacks nothing but room on a node is not stranded, nor is one in a cluster of no nodes.
 */
export function whyStranded(
  pod: PodConstraints,
  volumes: readonly PlacedVolume[],
  nodes: readonly NodeInfo[] | undefined,
): string | undefined {
  const why = shareNoZone(volumes)
    ? `Its volumes are in different zones, so no node can have them all. ${volumes.map(describePlace).join('. ')}`
    : nodes?.length && obstacle(pod, volumes, nodes);
  if (!why) return undefined;
  return nodes ? `${why}. ${describeZones(nodes)}` : why;
}
