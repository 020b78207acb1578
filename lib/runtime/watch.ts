import type { ClusterSettings } from '../config/schema.ts';
import { errorFields, errorMessage } from '../errors.ts';
import type { Page } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import { type EventSink, recorderFor } from '../kube/recorder.ts';
import type { Resource } from '../kube/resources.ts';
import type { Cluster } from './ports.ts';
import { describeKey, keyOf, type ObjectKey, type Request } from './request.ts';
import { type Index, MAX_VIEW_NAMES, type View, viewName } from './view.ts';

/** How one object's projection has changed. In a list, as at start-up or in the sweep, `before` is undefined. */
export interface ProjectionChange<Projection> {
  key: ObjectKey;
  before: Projection | undefined;
  after: Projection | undefined;
  deleted: boolean;
}

export interface StoreItem<Projection> {
  key: ObjectKey;
  projection: Projection;
}

/** The projections that the bridge holds for one controller's watches. In the sweep it is empty. */
export interface Store {
  find<Projection>(watch: Watch<Projection>, namespace: string, name: string): StoreItem<Projection> | undefined;
  all<Projection>(watch: Watch<Projection>, namespace?: string): Iterable<StoreItem<Projection>>;
  /** The objects that an `indexWatch` has under `key`. */
  indexed(watch: Watch<string[]>, key: string): Iterable<ObjectKey>;
  /** The version up to which a watch has seen every change. Undefined while its resource is being listed. */
  resourceVersion(watch: Watch): string | undefined;
  /** The version from which a watch has seen every change: that of its last list. */
  listedAt(watch: Watch): string | undefined;
}

/** Kinds that are watched only while some watched object names them. */
export interface DynamicKinds<Projection = unknown> {
  /** Returns the kinds that an object names, each spelled like `deployments.apps`. */
  names(projection: Projection): string[];
  watch(name: string, resource: Resource): Watch;
}

/** Compares one of the sweep's lists with what a controller keeps in the ledger, and so finds objects that are missing. */
export interface ListComparison<T extends KubeObject = KubeObject> {
  add(page: Page<T>): void;
  /** Is called only if the list was complete. Returns the requests for what differs. */
  end(): Promise<Request[]>;
}

/** Says which changes to one kind of object lead to which requests. The bridge and the sweep both follow it. */
export interface Watch<Projection = unknown, T extends KubeObject = KubeObject> {
  resource: Resource<T>;
  /**
   * Returns the few fields that matter to the controller, as JSON, or undefined if the object is of no interest.
   * The bridge keeps only this of the object, and ignores an event that leaves it unchanged.
   */
  project(object: T, settings: ClusterSettings): Projection | undefined;
  /** Returns the requests for a changed projection. By default, an object that has a projection enqueues itself. */
  enqueue?(change: ProjectionChange<Projection>, store: Store): Request[];
  /** Returns the views that go with every request for an object that has this projection. */
  views?(item: StoreItem<Projection>, store: Store): View[];
  /** Is called before each of the sweep's lists begins. */
  compareList?(cluster: Cluster): Promise<ListComparison<T>>;
  /** Set by `indexWatch`. */
  index?: string;
  /** When the sweep lists the resource. By default it does so every `sweep.listInterval`. */
  sweep?: 'never' | 'every-run';
  /** `project` reads nothing but `metadata`. */
  metadataOnly?: boolean;
  /** Many objects enqueue one request, so the bridge sends it at most twice a second. A deletion is sent at once. */
  debounced?: boolean;
  dynamicKinds?: DynamicKinds<Projection>;
}

/** Infers the types of a watch from its `resource` and its `project`. */
export function defineWatch<T extends KubeObject, Projection>(watch: Watch<Projection, T>): Watch<Projection, T> {
  return watch;
}

/**
 * Returns a watch by which the bridge keeps an index. Put it before the watches whose views use it, so that it gets
 * each event first. `enqueue` is called when an object's keys change. A controller may use an index that only an
 * earlier controller lists in its watches, and then gets no views while that controller is off.
 */
export function indexWatch<T extends KubeObject>(
  { name, resource, keys }: Index<T>,
  enqueue: Watch<string[]>['enqueue'] = () => [],
): Watch<string[]> {
  const project = (object: T): string[] | undefined => {
    const found = keys(object);
    return found.length > 0 ? found : undefined;
  };
  return defineWatch({ resource, index: name, project, enqueue, sweep: 'never' });
}

/** Returns the view of `objects`, or none while the watch is listing. */
export function viewOf(
  store: Store,
  watch: Watch,
  { index, key }: Pick<View, 'index' | 'key'>,
  objects: Iterable<ObjectKey>,
): View[] {
  const resourceVersion = store.resourceVersion(watch);
  const names = Iterator.from(objects)
    .take(MAX_VIEW_NAMES + 1)
    .map(viewName)
    .toArray();
  const more = names.splice(MAX_VIEW_NAMES).length > 0 || undefined;
  return resourceVersion ? [{ index, key, resourceVersion, names, more }] : [];
}

/** Returns the view of one key of an `indexWatch`, or none while the watch is listing. */
export const indexView = (store: Store, watch: Watch<string[]>, key: string): View[] =>
  viewOf(store, watch, { index: watch.index ?? '', key }, store.indexed(watch, key));

export function requestsFor<Projection>(
  watch: Watch<Projection>,
  change: ProjectionChange<Projection>,
  store: Store,
): Request[] {
  if (watch.enqueue) return watch.enqueue(change, store);
  return change.after === undefined ? [] : [change.key];
}

const EMPTY_STORE: Store = {
  find: () => undefined,
  all: () => [],
  indexed: () => [],
  resourceVersion: () => undefined,
  listedAt: () => undefined,
};

/** Returns the requests for an object that the sweep has listed, which has no earlier projection and no store. */
export function requestsForListed(watch: Watch, object: KubeObject, settings: ClusterSettings): Request[] {
  const after = watch.project(object, settings);
  const change = { key: keyOf(watch.resource, object), before: undefined, after, deleted: false };
  return after === undefined ? [] : requestsFor(watch, change, EMPTY_STORE);
}

/**
 * Logs, and records as an Event, that the bridge or the sweep skipped an object because a watch threw on it. It never
 * rejects.
 */
export function reportUnreadable(sink: EventSink, resource: Resource, key: ObjectKey, error: unknown): Promise<void> {
  sink.log.error({ key: describeKey(key), uid: key.uid, ...errorFields(error) }, 'object skipped');
  const message = `Stowage cannot read this object, and skips it until it can: ${errorMessage(error)}`;
  return recorderFor(sink, resource, key).warning('Unreadable', message, { single: true });
}
