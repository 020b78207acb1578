import { MINUTE, SECOND } from '../../../../lib/clock.ts';
import { mapConcurrently } from '../../../../lib/concurrently.ts';
import { errorMessage } from '../../../../lib/errors.ts';
import { type Kube, withQuery } from '../../../../lib/kube/client.ts';
import { ignoreNotFound, isForbidden, isGone, isNotFound, NoAnswerError } from '../../../../lib/kube/errors.ts';
import type { KubeObject } from '../../../../lib/kube/objects.ts';
import { configMaps, qualifiedName, type Resource, resource, resourcePath } from '../../../../lib/kube/resources.ts';
import type { Inventory, Sources, UnreadKind, User } from '../inventory.ts';
import { ebsVolumeOf, namesOf, pathOf } from '../inventory.ts';
import { type SearchTargets, summarizeCustom } from './summarize-users.ts';

/** Programs that start pods of their own, such as CI runners and Airflow, keep their templates in these. */
const TEMPLATE_KINDS = [configMaps, resource('v1', 'PodTemplate', 'podtemplates')].map((kind) => ({
  ...kind,
  namespaced: true,
}));

const CONCURRENT_KINDS = 4;
const REQUEST_TIMEOUT = 15 * SECOND;
const KIND_TIMEOUT = 5 * MINUTE;
/** One object may have a few hundred bytes or a megabyte, so each page's size is chosen from the last one's. */
const PAGE = { first: 20, most: 500, characters: 2 ** 20 };

interface ApiGroup {
  name: string;
  /** The preferred one comes first. */
  versions: { groupVersion: string }[];
}

interface ApiResources {
  resources: { name: string; kind: string; namespaced: boolean; verbs: string[] | null }[] | null;
}

/** Kubernetes' own groups. The audit reads their workloads by name, and the rest use no claim. */
const BUILT_IN =
  /^([a-z]+|(admissionregistration|apiextensions|apiregistration|authentication|(rbac\.)?authorization|certificates|coordination|discovery|events|(flowcontrol|internal)\.apiserver|networking|node|resource|scheduling|storage|storagemigration)\.k8s\.io)$/;

/**
 * API groups whose objects report on claims or copy them, but never use them. They are not read, since a broken metrics
 * API is common and would cause checks to be skipped.
 */
const RECORDS =
  /(^|\.)(metrics\.k8s\.io|(group)?snapshot\.storage\.k8s\.io|stowage\.dev|wgpolicyk8s\.io|openreports\.io|reports\.kyverno\.io)$/;

const CONCURRENT_GROUPS = 16;

/** Every kind that an extension serves and that may use a claim, each in one version. */
async function discoverCustomKinds(kube: Kube, timeout: number): Promise<{ kinds: Resource[]; unread: UnreadKind[] }> {
  const unread: UnreadKind[] = [];
  const kindsIn = async (groupVersion: string): Promise<Resource[]> => {
    const served = await kube
      .request<ApiResources>({ method: 'GET', path: `/apis/${groupVersion}`, deadline: Date.now() + timeout })
      .catch(ignoreNotFound)
      .catch((error: unknown) => void unread.push({ name: `the API ${groupVersion}`, cause: errorMessage(error) }));
    return (served?.resources ?? [])
      .filter(({ name, kind, verbs }) => verbs?.includes('list') && !name.includes('/') && !kind.endsWith('Secret'))
      .map(({ name, kind, namespaced }) => resource(groupVersion, kind, name, { namespaced }));
  };

  const { groups } = await kube.request<{ groups: ApiGroup[] }>({ method: 'GET', path: '/apis' });
  const custom = groups.filter(({ name }) => !BUILT_IN.test(name) && !RECORDS.test(name));
  const kinds = await mapConcurrently(custom, CONCURRENT_GROUPS, async ({ versions }) => {
    const all = (await Promise.all(versions.map(({ groupVersion }) => kindsIn(groupVersion)))).flat();
    return [...new Map(all.toReversed().map((kind) => [kind.plural, kind])).values()];
  });
  return { kinds: kinds.flat(), unread };
}

/**
 * What to search the custom resources for: claims on which no pod runs, and PVs without a claim whose volume a fix
 * could delete.
 */
function searchTargetsIn(inventory: Inventory): SearchTargets {
  const { claims, pvs, pods = [], workloads = [], onlyNamespace } = inventory;
  const { running = [], ended = [] } = Object.groupBy(pods, ({ state }) => (state === 'running' ? state : 'ended'));
  const mounted = new Set(
    running.flatMap(({ namespace, claims }) => claims.map((name) => pathOf({ namespace, name }))),
  );
  const quiet = [...(claims?.values() ?? [])].filter((claim) => claim.phase === 'Bound' && !mounted.has(pathOf(claim)));
  const unbound = [...(pvs?.values() ?? [])].filter(
    (pv) => !onlyNamespace && (pv.phase !== 'Bound' || pv.fixed?.withdrawn) && !pv.hold && ebsVolumeOf(inventory, pv),
  );
  const pvNames = [...quiet.flatMap(({ volumeName }) => volumeName ?? []), ...unbound.map(({ name }) => name)];
  return {
    names: new Set([...quiet, ...unbound.flatMap(({ claim }) => claim ?? [])].map(({ name }) => name)),
    volumes: new Set(pvNames.flatMap((name) => namesOf(inventory, name))),
    owners: new Set([...quiet, ...ended, ...workloads].flatMap(({ owner }) => owner?.uid ?? [])),
  };
}

async function* objectsOf(kube: Kube, path: string, timeout: number): AsyncGenerator<KubeObject> {
  const giveUpAt = Date.now() + KIND_TIMEOUT;
  let [limit, next]: [number, string | undefined] = [PAGE.first, undefined];
  do {
    const deadline = Math.min(Date.now() + timeout, giveUpAt);
    const text: string = await kube
      .requestText({ method: 'GET', path: withQuery(path, { limit: String(limit), continue: next }), deadline })
      .catch((error: unknown) => {
        // After a compaction the list goes on from the newest state, which misses no object that was there all along.
        if (isGone(error) && error.status.metadata?.continue)
          return JSON.stringify({ metadata: error.status.metadata });
        // The kind has been removed since discovery.
        if (isNotFound(error) && !next) return '{}';
        throw error;
      });
    const { items, metadata }: { items?: KubeObject[] | null; metadata?: { continue?: string } } = JSON.parse(text);
    limit = Math.min(PAGE.most, Math.ceil((PAGE.characters * (items?.length || 1)) / text.length));
    next = metadata?.continue;
    yield* items ?? [];
  } while (next);
}

/**
 * Searches every custom kind for users of the inventory's claims and PVs. It reads all namespaces even for an audit of one,
 * since an object may name another namespace's claim. A kind that fails is noted, and the others are read.
 */
export async function readCustomUsers(
  kube: Kube,
  inventory: Inventory,
  timeout = REQUEST_TIMEOUT,
): Promise<Sources['customUsers']> {
  const sought = searchTargetsIn(inventory);
  if (sought.names.size + sought.volumes.size === 0) return { users: [], unread: [] };
  const { kinds, unread } = await discoverCustomKinds(kube, timeout);
  const users: User[] = [];
  /** By API version. The other kinds of an API that hangs are not waited for. */
  const silences = new Map<string, NoAnswerError>();

  const search = async (kind: Resource, namespace?: string): Promise<void> => {
    if (silences.has(kind.apiVersion)) throw silences.get(kind.apiVersion);
    for await (const object of objectsOf(kube, resourcePath(kind, { namespace }), timeout)) {
      const user = summarizeCustom(kind.kind, object, sought);
      if (user) users.push(user);
    }
  };
  await mapConcurrently([...TEMPLATE_KINDS, ...kinds], CONCURRENT_KINDS, (kind) =>
    search(kind).catch(async (error: unknown) => {
      if (error instanceof NoAnswerError) silences.set(kind.apiVersion, error);
      const forbidden = isForbidden(error);
      unread.push({ name: qualifiedName(kind), cause: errorMessage(error), forbidden });
      // A namespace's admin can still learn what lies idle there. The kind stays unread either way.
      if (forbidden && kind.namespaced && inventory.onlyNamespace)
        await search(kind, inventory.onlyNamespace).catch(() => {});
    }),
  );
  return { users, unread };
}
