import { csiNodes, nodes } from '../../lib/kube/resources.ts';
import type { ObjectKey } from '../../lib/runtime/request.ts';
import type { View } from '../../lib/runtime/view.ts';
import { defineWatch, type Store, viewOf, type Watch } from '../../lib/runtime/watch.ts';
import { NODES_BY_SEGMENT } from './indexes.ts';

const nodeLabels = defineWatch({
  resource: nodes,
  metadataOnly: true,
  project: ({ metadata }, { drivers }) => (drivers.size > 0 ? (metadata.labels ?? {}) : undefined),
  enqueue: () => [],
  sweep: 'never',
});

/** The topology keys that a node has for each driver that reports some. */
const nodeKeys = defineWatch({
  resource: csiNodes,
  project({ spec }, { drivers }) {
    const keyed = (spec.drivers ?? []).flatMap(({ name, topologyKeys }) =>
      topologyKeys?.length ? [{ name, topologyKeys }] : [],
    );
    return drivers.size > 0 && keyed.length > 0 ? keyed : undefined;
  },
  enqueue: () => [],
  sweep: 'never',
});

export const topologyWatches: Watch[] = [nodeLabels, nodeKeys];

function* nodePerSegment(store: Store, keys: string[]): Generator<ObjectKey> {
  const seen = new Set<string>();
  for (const { key, projection: labels } of store.all(nodeLabels)) {
    const values = keys.map((label) => labels[label]);
    const segment = values.join('/');
    if (values.includes(undefined) || seen.has(segment)) continue;
    seen.add(segment);
    yield key;
  }
}

/** The view's key is the driver's topology keys, sorted and with commas between them. */
export function topologyView(store: Store, driver: string): View[] {
  for (const { projection } of store.all(nodeKeys)) {
    const keys = projection.find(({ name }) => name === driver)?.topologyKeys.toSorted();
    if (keys)
      return viewOf(store, nodeLabels, { index: NODES_BY_SEGMENT, key: keys.join() }, nodePerSegment(store, keys));
  }
  return [];
}
