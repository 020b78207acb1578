import { mapConcurrently } from '../../../lib/concurrently.ts';
import { digest } from '../../../lib/digest.ts';
import { TRASH_NAMESPACE, TRASHED_FROM } from '../../../lib/hold/names.ts';
import { copiedLabelsOf, copyOfLabels } from '../../../lib/hold/namespace-labels.ts';
import type { KubeObject } from '../../../lib/kube/objects.ts';
import { claims, namespaces } from '../../../lib/kube/resources.ts';
import { done, type Result } from '../../../lib/runtime/result.ts';
import type { TaskScope } from '../../../lib/runtime/scope.ts';
import { defineWatch, indexWatch, type Store, type Watch } from '../../../lib/runtime/watch.ts';
import { labelsRequest } from '../requests.ts';
import { tryHoldOf } from './observe.ts';

const CONCURRENT_WRITES = 8;

const digestOf = (labels: Record<string, string>): string => digest(Object.entries(labels).toSorted());

/**
 * Enqueues a namespace whose placeholders have an outdated copy of its labels, whichever of the two the bridge sees
 * first. A change of labels also enqueues the namespace's covered claims, since `TRASH_POLICY` has a copy too.
 */
export function labelWatches(watchedClaims: Watch<{ covered: boolean }>): Watch[] {
  const withLabels = (namespace: string, labels: string): string => `${namespace}/${labels}`;
  const count = (store: Store, key: string): number => [...store.indexed(placeholders, key)].length;

  const placeholders = indexWatch(
    {
      name: 'trash-by-namespace',
      resource: claims,
      keys(claim) {
        const from = claim.metadata.namespace === TRASH_NAMESPACE && claim.metadata.labels?.[TRASHED_FROM];
        return from ? [from, withLabels(from, digestOf(copiedLabelsOf(claim)))] : [];
      },
      describe: ({ metadata }) => metadata.name,
    },
    ({ after: [from = '', copied] = [] }, store) => {
      const labels = store.find(labelled, '', from)?.projection;
      return labels && withLabels(from, labels) !== copied ? [labelsRequest(from)] : [];
    },
  );

  const labelled: Watch<string> = defineWatch({
    resource: namespaces,
    metadataOnly: true,
    project: ({ metadata }) => digestOf(copyOfLabels(metadata.labels)),
    enqueue({ key: { name }, before, after }, store) {
      if (!after) return [];
      const covered = before ? [...store.all(watchedClaims, name)].filter(({ projection }) => projection.covered) : [];
      const isBehind = count(store, name) > count(store, withLabels(name, after));
      return [...(isBehind ? [labelsRequest(name)] : []), ...covered.map(({ key }) => key)];
    },
    sweep: 'never',
  });

  return [placeholders, labelled];
}

/** Compares UIDs, since a later namespace of the same name may be another tenant's. */
function cameFrom(placeholder: KubeObject, { metadata }: KubeObject): boolean {
  const hold = tryHoldOf(placeholder);
  return hold !== undefined && (hold.namespaceUid ?? metadata.uid) === metadata.uid;
}

/** Copies a namespace's labels to the placeholders of its deleted claims. */
export async function syncNamespaceLabels({ kube }: TaskScope, name: string): Promise<Result> {
  const listed = await kube.list(claims, { namespace: TRASH_NAMESPACE, labelSelector: `${TRASHED_FROM}=${name}` });
  const namespace = await kube.get(namespaces, { name });
  if (!namespace) return done;
  const wanted = copyOfLabels(namespace.metadata.labels);
  const own = listed.filter((placeholder) => cameFrom(placeholder, namespace));
  await mapConcurrently(own, CONCURRENT_WRITES, (placeholder) =>
    kube.update(claims, placeholder, (live) => {
      const present = copiedLabelsOf(live);
      const removed = Object.fromEntries(Object.keys(present).map((key) => [key, null]));
      return digestOf(present) === digestOf(wanted) ? undefined : { metadata: { labels: { ...removed, ...wanted } } };
    }),
  );
  return done;
}
