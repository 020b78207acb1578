import type { ClusterSettings } from '../config/schema.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Resource } from '../kube/resources.ts';
import { type Hint, keyOf, type ObjectKey } from './message.ts';

/** How one object's view differs from the last one. A list, as at start-up or in the sweep, has no `before`. */
export interface ViewChange<View> {
  key: ObjectKey;
  before: View | undefined;
  after: View | undefined;
  deleted: boolean;
}

export interface Seen<View> {
  key: ObjectKey;
  view: View;
}

/** What the bridge remembers for the concern's other triggers. In the sweep it is empty. */
export interface Memory {
  find<View>(trigger: Trigger<View>, namespace: string, name: string): Seen<View> | undefined;
  all<View>(trigger: Trigger<View>, namespace?: string): Iterable<Seen<View>>;
}

/** Further kinds to watch for as long as some object names them, each spelled like `deployments.apps`. */
export interface Follow<View = unknown> {
  names(view: View): string[];
  trigger(name: string, resource: Resource): Trigger;
}

/** Which watch events wake which keys. */
export interface Trigger<View = unknown, T extends KubeObject = KubeObject> {
  resource: Resource<T>;
  /** The few fields that matter, as JSON, or nothing if the object is of no interest. The bridge keeps only this. */
  view(object: T, settings: ClusterSettings): View | undefined;
  /** Called when the view changes. By default, an object that has a view wakes itself. */
  wake?(change: ViewChange<View>, memory: Memory): Hint[];
  /** When the sweep lists the resource: at its slow pace unless this says otherwise. */
  sweep?: 'never' | 'every-run';
  /** `view` reads nothing but `metadata`. */
  metadataOnly?: boolean;
  /** Many objects wake one key, so the bridge sends it at most twice a second. Deletions are not held back. */
  paced?: boolean;
  follow?: Follow<View>;
}

export function trigger<T extends KubeObject, View>(definition: Trigger<View, T>): Trigger<View, T> {
  return definition;
}

export function hintsFor<View>(source: Trigger<View>, change: ViewChange<View>, memory: Memory): Hint[] {
  if (source.wake) return source.wake(change, memory);
  return change.after === undefined ? [] : [change.key];
}

const NO_MEMORY: Memory = { find: () => undefined, all: () => [] };

/** What an object wakes when it is met in a list, with nothing known of its past or of other objects. */
export function hintsForListed(source: Trigger, object: KubeObject, settings: ClusterSettings): Hint[] {
  const after = source.view(object, settings);
  const change = { key: keyOf(source.resource, object), before: undefined, after, deleted: false };
  return after === undefined ? [] : hintsFor(source, change, NO_MEMORY);
}
