import { type Clock, SECOND } from '../clock.ts';
import { SYSTEM_NAMESPACE } from '../config/schema.ts';
import { type Kube, withQuery } from './client.ts';
import { KubeError, type Status } from './errors.ts';
import type { KubeObject } from './objects.ts';
import { type Resource, resourcePath } from './resources.ts';

/**
 * The API server sends a bookmark two seconds before a watch's timeout, on a clock that ticks once a second. So this is
 * the shortest watch that gets one, after about a second.
 */
const WATCH_SECONDS = 3;
/** How long after its timeout a watch may take to end. */
const LATE_END = 4 * SECOND;
const MAX_WATCHES = 3;

type Reader = { kube: Kube; clock: Clock };
type WatchEvent<T> = { type: string; object: T };

interface Range {
  /** The resourceVersion after which the replay begins. */
  from: number;
  /** The resourceVersion that it must reach. */
  to: number;
  fieldSelector?: string;
}

export interface Replay<T> {
  /** Every version of an object, oldest first. */
  objects: T[];
  /** The resourceVersion up to which none is missing. */
  reached: number;
}

const versionOf = ({ object }: WatchEvent<KubeObject>): number => Number(object.metadata?.resourceVersion);

/**
 * Returns etcd's present resourceVersion. From Kubernetes 1.31 and etcd 3.5.13, this read also brings the API server's
 * watch cache of the kind up to that version, so that the next bookmark has it even if the kind is quiet.
 */
export async function readPresentVersion(kube: Kube, resource: Resource): Promise<number> {
  const anyName = { namespace: resource.namespaced ? SYSTEM_NAMESPACE : undefined, name: 'stowage-probe' };
  return Number((await kube.getWithVersion(resource, anyName)).resourceVersion);
}

async function watch<T extends KubeObject>(
  { kube, clock }: Reader,
  resource: Resource<T>,
  { from, to, fieldSelector }: Range,
): Promise<WatchEvent<T>[]> {
  const path = withQuery(resourcePath(resource), {
    watch: 'true',
    fieldSelector,
    resourceVersion: String(from),
    allowWatchBookmarks: 'true',
    timeoutSeconds: String(WATCH_SECONDS),
  });
  const deadline = clock.now() + WATCH_SECONDS * SECOND + LATE_END;
  const isLastLine = (line: string): boolean => versionOf(JSON.parse(line)) >= to;
  const text = await kube.requestText({ method: 'GET', path, deadline, isLastLine });
  return text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

/** As much of a replay as the API server gave. */
interface PartialReplay<T> extends Replay<T> {
  /** What ended the replay early. A 410 means that the rest of the history has been compacted. */
  failure?: KubeError;
}

/** Replays a kind's changes as far as the API server sends them, which may be short of `to`. */
export async function replayAvailable<T extends KubeObject>(
  reader: Reader,
  resource: Resource<T>,
  range: Range,
): Promise<PartialReplay<T>> {
  let replay: Replay<T> = { objects: [], reached: range.from };
  // A version from the future means that etcd has been restored.
  if (!(range.from <= range.to)) return { ...replay, failure: new KubeError(410, { message: 'etcd has gone back' }) };
  for (let watches = 0; watches < MAX_WATCHES && replay.reached < range.to; watches++) {
    const events = await watch(reader, resource, { ...range, from: replay.reached });
    const status = events.find(({ type }) => type === 'ERROR')?.object as Status | undefined;
    if (status) return { ...replay, failure: new KubeError(status.code ?? 500, status) };
    const objects = events.filter(({ type }) => type !== 'BOOKMARK').map(({ object }) => object);
    replay = { objects: replay.objects.concat(objects), reached: events.map(versionOf).at(-1) ?? replay.reached };
    if (objects.length === 0) break;
  }
  return replay;
}

/**
 * Replays a kind's changes from the API server's history. A watch sends them in order, so only an event or a bookmark at
 * `to` or later proves that none is missing. Silence does not: the watch cache may be behind etcd. Returns undefined without
 * that proof, or when the API server no longer remembers `from`.
 */
export async function replayChanges<T extends KubeObject>(
  reader: Reader,
  resource: Resource<T>,
  range: Range,
): Promise<Replay<T> | undefined> {
  const { failure, ...replay } = await replayAvailable(reader, resource, range);
  return !failure && replay.reached >= range.to ? replay : undefined;
}

/**
 * Returns every version of the cluster-scoped object `name` between `resourceVersion` and this call, oldest first, or
 * undefined if the API server cannot tell.
 */
export async function readHistory<T extends KubeObject>(
  reader: Reader,
  resource: Resource<T>,
  name: string,
  resourceVersion: string,
): Promise<T[] | undefined> {
  const range = { from: Number(resourceVersion), to: await readPresentVersion(reader.kube, resource) };
  // If etcd's last write was to an object that the selector hides, no bookmark carries its version. Then only an
  // unfiltered watch can prove that the replay is complete.
  const replay =
    (await replayChanges(reader, resource, { ...range, fieldSelector: `metadata.name=${name}` })) ??
    (await replayChanges(reader, resource, range));
  return replay?.objects.filter(({ metadata }) => metadata.name === name);
}
