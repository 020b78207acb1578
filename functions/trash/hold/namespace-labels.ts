import { mapConcurrently } from '../../../lib/concurrently.ts';
import { digest } from '../../../lib/digest.ts';
import { TRASH_NAMESPACE, TRASHED_FROM } from '../../../lib/hold/names.ts';
import { copiedLabelsOf, copyOfLabels } from '../../../lib/hold/namespace-labels.ts';
import { holdOf } from '../../../lib/hold/placeholder.ts';
import type { KubeObject } from '../../../lib/kube/objects.ts';
import { claims, namespaces } from '../../../lib/kube/resources.ts';
import { done, type Result } from '../../../lib/runtime/result.ts';
import type { TaskScope } from '../../../lib/runtime/scope.ts';
import { defineWatch, indexWatch, type Store, type Watch } from '../../../lib/runtime/watch.ts';
import { labelsRequest } from '../requests.ts';

const CONCURRENT_WRITES = 8;

const digestOf = (labels: Record<string, string>): string => digest(Object.entries(labels).toSorted());

/**
 * Finds the placeholders whose copy of their namespace's labels is out of date, whichever of the two the bridge sees
 * first. A change also has the covers written anew, since a claim may go without Stowage, and its namespace with it.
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

/** A later namespace of the same name may be another tenant's. A damaged placeholder is reported where it is tended. */
function cameFrom(placeholder: KubeObject, { metadata }: KubeObject): boolean {
  try {
    return (holdOf(placeholder).namespaceUid ?? metadata.uid) === metadata.uid;
  } catch {
    return false;
  }
}

/** Keeps a namespace's labels on the placeholders of its trash for as long as it exists. */
export async function followLabels({ kube }: TaskScope, name: string): Promise<Result> {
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
