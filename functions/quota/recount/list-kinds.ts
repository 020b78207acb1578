import { SECOND } from '../../../lib/clock.ts';
import { mapConcurrently } from '../../../lib/concurrently.ts';
import { errorMessage } from '../../../lib/errors.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { discover } from '../../../lib/kube/discovery.ts';
import { isForbidden } from '../../../lib/kube/errors.ts';
import type { KubeObject } from '../../../lib/kube/objects.ts';
import { claims, pods, type Resource } from '../../../lib/kube/resources.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { within } from '../../../lib/timeouts.ts';
import { isMeasured } from '../evaluators/usage.ts';
import type { ResolvedQuota } from '../lookup.ts';
import { CLAIMS, consumerOf, PODS, type ResourceName } from '../names.ts';
import { NOT_EXEMPT } from '../quota.ts';
import { surplusKinds, tooManyKinds } from '../store/capacity.ts';

/** The API server serves these from its own storage, so a failure to list them fails the whole recount. */
const WELL_KNOWN = new Map<ResourceName, Resource>([
  [CLAIMS, claims],
  [PODS, pods],
]);
/** Beyond this many namespaces, a quota that covers them all is served better by one list than by one of each. */
const MAX_NAMESPACE_LISTS = 20;
const CONCURRENT_LISTS = 16;

type Reader = Pick<Cluster, 'kube' | 'clock'>;

interface KindsRequest<Item> {
  namespaces: string[];
  /** Returns what is kept of each object of a kind. */
  project(resource: ResourceName, object: KubeObject): Item;
  /** In admission, the kinds that requests are waiting for. */
  needed?: ResourceName[];
}

interface KindsListing<Item> {
  items: Item[];
  /** The names whose objects could not be listed. */
  unlisted: string[];
  problems: string[];
}

/** An admission has 6 s, and must have time left to answer for the kinds that could be listed. */
function listTimeout(resource: ResourceName, needed: ResourceName[] | undefined): number {
  if (!needed) return 10 * SECOND;
  return needed.includes(resource) ? 4 * SECOND : 2 * SECOND;
}

async function listKind<Item>(
  kube: Kube,
  quota: ResolvedQuota,
  name: ResourceName,
  { namespaces, project }: KindsRequest<Item>,
): Promise<Item[] | undefined> {
  const resource = WELL_KNOWN.get(name) ?? (await discover(kube, name));
  if (!resource) return undefined;
  const wanted = new Set(namespaces);
  const wholeCluster = quota.selector?.every((each) => each === NOT_EXEMPT) && wanted.size === quota.namespaces.length;
  const scopes = wholeCluster && wanted.size > MAX_NAMESPACE_LISTS ? [undefined] : namespaces;
  const keep = (object: KubeObject): Item | undefined =>
    wanted.has(object.metadata.namespace ?? '') ? project(name, object) : undefined;
  const list = (namespace: string | undefined): Promise<readonly Item[]> =>
    kube.listAs(resource, { namespace, metadataOnly: !isMeasured(name) }, keep);
  return (await mapConcurrently(scopes, CONCURRENT_LISTS, list)).flat();
}

/**
 * Lists, live, every kind that a quota counts. A kind that Stowage may not list, or whose API or conversion webhook is
 * down, is reported as `unlisted`, and the other kinds are still counted.
 */
export async function listKinds<Item>(
  reader: Reader,
  quota: ResolvedQuota,
  request: KindsRequest<Item>,
): Promise<KindsListing<Item>> {
  const namesByKind = Map.groupBy(quota.hard.keys(), consumerOf);
  const surplus = new Set(surplusKinds(quota));
  const unlisted: string[] = [];
  const problems = surplus.size > 0 ? [tooManyKinds(quota)] : [];
  const read = async (resource: ResourceName): Promise<Item[]> => {
    const names = namesByKind.get(resource) ?? [];
    try {
      const listing = listKind(reader.kube, quota, resource, request);
      const list = await (WELL_KNOWN.has(resource)
        ? listing
        : within(reader.clock, listTimeout(resource, request.needed), 'its list did not come in time', listing));
      if (!list) problems.push(`${names} names no namespaced kind that the cluster serves`);
      return list ?? [];
    } catch (error) {
      if (WELL_KNOWN.has(resource)) throw error;
      unlisted.push(...names);
      const why = isForbidden(error) ? `add ${resource} to the chart's quota.countedKinds` : errorMessage(error);
      problems.push(`${names} cannot be counted: ${why}`);
      return [];
    }
  };
  const lists = await Promise.all(quota.resources.filter((resource) => !surplus.has(resource)).map(read));
  return { items: lists.flat(), unlisted, problems };
}
