import { isDeepStrictEqual } from 'node:util';
import type { ClusterSettings } from '../../lib/config/schema.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { keyOf, type ObjectKey, type Request } from '../../lib/runtime/request.ts';
import {
  type DynamicKinds,
  type ProjectionChange,
  requestsFor,
  type Store,
  type StoreItem,
  type Watch,
} from '../../lib/runtime/watch.ts';
import { Projections } from './projections.ts';
import type { WatchSink } from './reflector.ts';

/** Called when one of `watch`'s functions throws on an object. */
export type OnError = (error: unknown, watch: Watch, key: ObjectKey) => void;

/** Every controller's indexes, by name. Controllers share them, so that the bridge keeps each only once. */
export type SharedIndexes = Map<string, Projections>;

/** Turns watch events into one controller's requests. It remembers the watches' projections and nothing else. */
export class Dispatcher implements Store {
  /** Called when the result of `dynamicKinds` may have changed. */
  onDynamicKindsChanged: () => void = () => {};
  readonly #settings: ClusterSettings;
  readonly #emit: (request: Request, source: Watch) => void;
  readonly #onError: OnError;
  readonly #projections = new Map<Watch, Projections>();
  readonly #indexes: SharedIndexes;
  readonly #neverListed = new Set<Watch>();
  readonly #listed = Promise.withResolvers<void>();

  constructor(
    settings: ClusterSettings,
    emit: (request: Request, source: Watch) => void,
    onError: OnError,
    indexes: SharedIndexes,
  ) {
    this.#indexes = indexes;
    this.#settings = settings;
    this.#emit = emit;
    this.#onError = onError;
  }

  /** Resolves once every watch's resource has been listed. Nothing is emitted before that. */
  listed(): Promise<void> {
    return this.#neverListed.size === 0 ? Promise.resolve() : this.#listed.promise;
  }

  find<Projection>(watch: Watch<Projection>, namespace: string, name: string): StoreItem<Projection> | undefined {
    return this.#projectionsOf(watch)?.find(namespace, name) as StoreItem<Projection> | undefined;
  }

  all<Projection>(watch: Watch<Projection>, namespace?: string): Iterable<StoreItem<Projection>> {
    return (this.#projectionsOf(watch)?.all(namespace) ?? []) as Iterable<StoreItem<Projection>>;
  }

  indexed(watch: Watch<string[]>, key: string): Iterable<ObjectKey> {
    return this.#projectionsOf(watch)?.indexed(key) ?? [];
  }

  resourceVersion(watch: Watch): string | undefined {
    return this.#projectionsOf(watch)?.resourceVersion;
  }

  listedAt(watch: Watch): string | undefined {
    return this.#projectionsOf(watch)?.listedAt;
  }

  /** The further kinds that the remembered objects ask to have watched. */
  dynamicKinds(): Map<string, DynamicKinds> {
    const wanted = new Map<string, DynamicKinds>();
    for (const [{ dynamicKinds }, projections] of this.#projections) {
      if (!dynamicKinds) continue;
      for (const { projection } of projections.all()) {
        for (const name of dynamicKinds.names(projection)) wanted.set(name, dynamicKinds);
      }
    }
    return wanted;
  }

  /** Returns the sink for the events of `watch`'s resource. */
  add(watch: Watch): WatchSink {
    const projections = new Projections(watch);
    this.#projections.set(watch, projections);
    if (watch.index) this.#indexes.set(watch.index, projections);
    this.#neverListed.add(watch);
    return this.#sink(watch, projections, (sawObjects) => {
      // A resource that the cluster does not serve is polled, and each empty answer changes nothing.
      const first = this.#neverListed.delete(watch);
      if (first || sawObjects || !watch.resource.optional) this.#resync();
    });
  }

  /** Like `add`, for a dynamic kind. Its first list is not waited for, and other watches cannot look into it. */
  attach(watch: Watch): WatchSink {
    return this.#sink(watch, new Projections(watch), () => this.#resync());
  }

  #projectionsOf(watch: Watch): Projections | undefined {
    return this.#projections.get(watch) ?? this.#indexes.get(watch.index ?? '');
  }

  #sink(watch: Watch, projections: Projections, afterList: (sawObjects: boolean) => void): WatchSink {
    let sawObjects = false;
    return {
      beginList: () => projections.beginList(),
      observe: (object, deleted) => {
        sawObjects = true;
        this.#observe(watch, projections, object, deleted);
      },
      bookmark: (resourceVersion) => {
        projections.resourceVersion = resourceVersion || undefined;
        projections.listedAt ??= projections.resourceVersion;
      },
      endList: () => {
        for (const item of projections.unlisted()) this.#forget(watch, projections, item);
        afterList(sawObjects);
        sawObjects = false;
      },
    };
  }

  #observe(watch: Watch, projections: Projections, object: KubeObject, deleted: boolean): void {
    const key: ObjectKey = keyOf(watch.resource, object);
    const item = projections.find(key.namespace, key.name);
    if (item && item.key.uid !== key.uid) this.#forget(watch, projections, item);
    const before = item?.key.uid === key.uid ? item.projection : undefined;
    // An object that cannot be projected keeps its last projection, so that it does not seem to have stopped using
    // anything.
    const after = deleted ? undefined : this.#guarded(watch, key, before, () => watch.project(object, this.#settings));
    projections.set(key, after);
    projections.resourceVersion &&= object.metadata.resourceVersion;
    if (!isDeepStrictEqual(before, after)) this.#enqueue(watch, { key, before, after, deleted });
  }

  #forget(watch: Watch, projections: Projections, { key, projection }: StoreItem<unknown>): void {
    projections.set(key, undefined);
    this.#enqueue(watch, { key, before: projection, after: undefined, deleted: true });
  }

  /**
   * Enqueues every stored object again. A list follows a gap in the watch, in which an object may have been created and
   * deleted unseen.
   */
  #resync(): void {
    if (this.#neverListed.size > 0) return;
    this.#listed.resolve();
    for (const [watch, projections] of this.#projections) {
      for (const { key, projection } of projections.all()) {
        this.#enqueue(watch, { key, before: undefined, after: projection, deleted: false });
      }
    }
  }

  #enqueue(watch: Watch, change: ProjectionChange<unknown>): void {
    if (this.#neverListed.size > 0) return;
    if (watch.dynamicKinds) this.onDynamicKindsChanged();
    const requests = this.#guarded(watch, change.key, [], () => requestsFor(watch, change, this));
    for (const request of requests) this.#emit(this.#withViews(request), watch);
  }

  #withViews(request: Request): Request {
    const views = [...this.#projections].flatMap(([watch, projections]) => {
      const item =
        watch.views && watch.resource.kind === request.kind && projections.find(request.namespace, request.name);
      return item ? this.#guarded(watch, item.key, [], () => watch.views?.(item, this) ?? []) : [];
    });
    return views.length > 0 ? { ...request, views } : request;
  }

  #guarded<T>(watch: Watch, key: ObjectKey, fallback: T, compute: () => T): T {
    try {
      return compute();
    } catch (error) {
      this.#onError(error, watch, key);
      return fallback;
    }
  }
}
