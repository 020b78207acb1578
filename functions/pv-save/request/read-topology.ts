import type { CreateRequest, Topology } from '../../../lib/backends/backend.ts';
import { withZoneKeyOf } from '../../../lib/backends/ebs/zones.ts';
import { type DriverSettings, EBS_DRIVER } from '../../../lib/config/driver.ts';
import { digest } from '../../../lib/digest.ts';
import { InputError } from '../../../lib/errors.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Claim, CsiNode, KubeObject, StorageClass } from '../../../lib/kube/objects.ts';
import { csiNodes, nodes } from '../../../lib/kube/resources.ts';
import type { View } from '../../../lib/runtime/view.ts';
import { NODES_BY_SEGMENT } from '../indexes.ts';
import { selectedNodeOf } from '../names.ts';
import { allowedSegments, needsAllNodes, requirementFor, segmentOf } from './topology.ts';

/** The volume cannot be made for the selected node, but might be for another. */
export class WrongNodeError extends Error {
  override name = 'WrongNodeError';
}

const labelsOf = ({ metadata }: KubeObject): Record<string, string> | undefined => metadata.labels;

function topologyKeys(csiNode: CsiNode, driver: string): string[] {
  return csiNode.spec.drivers?.find(({ name }) => name === driver)?.topologyKeys ?? [];
}

async function readNodeSegment(kube: Kube, name: string, driver: string): Promise<Topology> {
  const [csiNode, node] = await Promise.all([kube.getShared(csiNodes, { name }), kube.getShared(nodes, { name })]);
  if (!csiNode) throw new WrongNodeError(`the selected node ${name} has no CSINode`);
  const keys = topologyKeys(csiNode, driver);
  if (keys.length === 0) throw new InputError(`CSINode ${name} has no topology keys for ${driver}`);
  if (!node) throw new InputError(`the selected node ${name} does not exist`);
  const segment = segmentOf(node.metadata.labels, keys);
  if (!segment) throw new InputError(`the selected node ${name} lacks one of the labels ${keys.join(', ')}`);
  return segment;
}

/**
 * The bridge's view names one node for each segment. Returns undefined if a live read of those nodes contradicts it.
 */
async function readViewedSegments(
  kube: Kube,
  view: View,
  selected: Topology | undefined,
): Promise<Topology[] | undefined> {
  const otherKeys = selected && Object.keys(selected).toSorted().join() !== view.key;
  if (otherKeys || view.more || view.names.length === 0) return undefined;
  const found = await Promise.all(view.names.map((name) => kube.getShared(nodes, { name })));
  const segments = found
    .map((node) => segmentOf(node?.metadata.labels, view.key.split(',')))
    .filter((segment) => segment !== undefined);
  if (new Set(segments.map(digest)).size < view.names.length) return undefined;
  return selected ? [...segments, selected] : segments;
}

async function listSegments(kube: Kube, driver: string, selected: Topology | undefined): Promise<Topology[]> {
  const keysOf = (csiNode: CsiNode): string[] => topologyKeys(csiNode, driver);
  const keys = selected
    ? Object.keys(selected)
    : (await kube.list(csiNodes)).map(keysOf).find((found) => found.length > 0);
  if (!keys) return [];
  const labels = await kube.listAs(nodes, { labelSelector: keys.join(','), metadataOnly: true }, labelsOf);
  return labels.map((each) => segmentOf(each, keys)).filter((segment) => segment !== undefined);
}

/** With `views`, a zone whose first node joined after they were taken is left out, as by a sidecar whose cache lags. */
export async function readTopology(
  kube: Kube,
  claim: Claim,
  storageClass: StorageClass,
  settings: DriverSettings,
  views: View[] | undefined,
): Promise<CreateRequest['topology']> {
  const driver = storageClass.provisioner;
  const node = selectedNodeOf(claim);
  const selected = node ? await readNodeSegment(kube, node, driver) : undefined;
  const allowed = allowedSegments(storageClass);
  const inputs = {
    claimName: claim.metadata.name,
    allowed: selected && driver === EBS_DRIVER ? allowed.map((each) => withZoneKeyOf(selected, each)) : allowed,
    selected,
    strict: settings.strictTopology,
    immediate: settings.immediateTopology,
  };
  if (!needsAllNodes(inputs)) return requirementFor(inputs, []);
  const view = views?.find(({ index }) => index === NODES_BY_SEGMENT);
  const viewed = view && (await readViewedSegments(kube, view, inputs.selected));
  return requirementFor(inputs, viewed ?? (await listSegments(kube, driver, inputs.selected)));
}
