import { mapConcurrently } from '../concurrently.ts';
import { errorFields } from '../errors.ts';
import { readPresentVersion, replayChanges } from '../kube/history.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Cluster } from './ports.ts';
import { type Index, parseViewName, type View, viewName } from './view.ts';

/** How long to wait for more callers. Concurrent reconciles ask at nearly the same time, and one watch serves all. */
const BATCH_WINDOW = 50;

type Reader = Pick<Cluster, 'kube' | 'clock' | 'log' | 'memo'>;

/** By key, every object that was written with that key after the resourceVersion `from`, and up to `to`. */
interface Span {
  from: number;
  to: number;
  names: Map<string, Set<string>>;
}

/** A span that has reached `now`, which is etcd's resourceVersion as read after its callers had asked. */
type CaughtUp = Pick<Span, 'names'> & { now: number };

/** The callers that wait for the next read. `oldest` is the earliest version that one of them asked about. */
interface PendingRead {
  oldest: number;
  span: Promise<CaughtUp | undefined>;
}

/**
 * Finds the objects that were written with an index's key since some resourceVersion, by replaying a watch. It
 * remembers what it has replayed, so a process that works through a backlog reads each change once.
 */
export class ChangeLog<T extends KubeObject> {
  readonly #index: Index<T>;
  #span: Span | undefined;
  #pending: PendingRead | undefined;

  constructor(index: Index<T>) {
    this.#index = index;
  }

  /**
   * Returns the names of all objects that were written with `key` between `resourceVersion` and this call, and perhaps
   * others. Returns undefined unless the replay is proven to have reached the present.
   */
  async namesSince(reader: Reader, resourceVersion: string, key: string): Promise<string[] | undefined> {
    const pending = this.#pending ?? this.#scheduleRead(reader);
    pending.oldest = Math.min(pending.oldest, Number(resourceVersion));
    const span = await pending.span;
    // A version from the future means that etcd has been restored.
    return span && Number(resourceVersion) <= span.now ? [...(span.names.get(key) ?? [])] : undefined;
  }

  #scheduleRead(reader: Reader): PendingRead {
    const span = reader.clock.sleep(BATCH_WINDOW).then(() => {
      this.#pending = undefined;
      return this.#readUpToNow(reader, pending.oldest);
    });
    const pending: PendingRead = { oldest: Infinity, span };
    this.#pending = pending;
    return pending;
  }

  async #readUpToNow(reader: Reader, oldest: number): Promise<CaughtUp | undefined> {
    const { resource } = this.#index;
    const now = await readPresentVersion(reader.kube, resource);
    if (oldest > now) return undefined;
    const known = this.#span;
    const continues = known && known.from <= oldest && oldest <= known.to && known.to <= now;
    const span: Span = continues ? known : { from: oldest, to: oldest, names: new Map() };
    this.#span = undefined;

    const replay = await replayChanges(reader, resource, { from: span.to, to: now });
    if (!replay) return undefined;
    for (const object of replay.objects) this.#addToSpan(span, object);
    this.#span = { ...span, to: replay.reached };
    return { names: span.names, now };
  }

  #addToSpan({ names }: Span, object: T): void {
    for (const key of this.#index.keys(object))
      names.set(key, (names.get(key) ?? new Set()).add(viewName(object.metadata)));
  }
}

const CONCURRENT_READS = 16;

/** Finds the objects under an index's keys, as they are now. */
export class LookUp<T extends KubeObject> {
  readonly #index: Index<T>;

  constructor(index: Index<T>) {
    this.#index = index;
  }

  /**
   * Describes every object that has `key` throughout this call. The candidates are the view's names, and the objects
   * written with that key since the view was taken. Each is read live. If there is no view, or the changes cannot be
   * replayed, the whole kind is listed.
   */
  async all(reader: Reader, key: string, view: View | undefined): Promise<string[]> {
    const candidates = view && !view.more ? await this.#candidates(reader, view) : undefined;
    if (candidates) return this.among(reader, key, candidates);
    const listed = await reader.kube.listAs(this.#index.resource, {}, this.#summarize);
    return listed.filter(({ keys }) => keys.includes(key)).map(({ description }) => description);
  }

  /** Describes those of the named objects that have `key` now. */
  async among({ kube }: Reader, key: string, names: readonly string[]): Promise<string[]> {
    const { resource, keys, describe } = this.#index;
    const objects = await mapConcurrently(names, CONCURRENT_READS, (name) => kube.get(resource, parseViewName(name)));
    return objects.flatMap((object) => (object && keys(object).includes(key) ? [describe(object)] : []));
  }

  readonly #summarize = (object: T): { keys: string[]; description: string } | undefined => {
    const keys = this.#index.keys(object);
    return keys.length > 0 ? { keys, description: this.#index.describe(object) } : undefined;
  };

  async #candidates(reader: Reader, { key, resourceVersion, names }: View): Promise<string[] | undefined> {
    const changeLog = reader.memo.get(this, () => new ChangeLog(this.#index));
    const changed = await changeLog.namesSince(reader, resourceVersion, key).catch((error: unknown) => {
      reader.log.warn(errorFields(error), `could not read the changes to ${this.#index.resource.plural}`);
      return undefined;
    });
    return changed && [...new Set([...names, ...changed])];
  }
}
