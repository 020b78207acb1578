import { isDeepStrictEqual } from 'node:util';
import type { ClusterSettings } from '../lib/config/schema.ts';
import type { KubeObject } from '../lib/kube/objects.ts';
import { type Hint, keyOf } from '../lib/loop/message.ts';
import { hintsFor, type Memory, type Seen, type Trigger, type ViewChange } from '../lib/loop/trigger.ts';
import type { WatchSink } from './watch.ts';

type Views = Map<string, Seen<unknown>>;

const nameOf = ({ namespace, name }: { namespace: string; name: string }): string => `${namespace}/${name}`;

/** Turns watch events into one concern's hints. It remembers the triggers' views and nothing else. */
export class Selector implements Memory {
  readonly #settings: ClusterSettings;
  readonly #emit: (hint: Hint) => void;
  readonly #views = new Map<Trigger, Views>();
  readonly #neverListed = new Set<Trigger>();
  readonly #listed = Promise.withResolvers<void>();

  constructor(settings: ClusterSettings, emit: (hint: Hint) => void) {
    this.#settings = settings;
    this.#emit = emit;
  }

  /** Resolves once every trigger's resource has been listed. Nothing is emitted before that. */
  listed(): Promise<void> {
    return this.#neverListed.size === 0 ? Promise.resolve() : this.#listed.promise;
  }

  find<View>(trigger: Trigger<View>, namespace: string, name: string): Seen<View> | undefined {
    return this.#views.get(trigger)?.get(nameOf({ namespace, name })) as Seen<View> | undefined;
  }

  all<View>(trigger: Trigger<View>): Iterable<Seen<View>> {
    return (this.#views.get(trigger)?.values() ?? []) as Iterable<Seen<View>>;
  }

  /** Gives the sink for the events of `trigger`'s resource. */
  add(trigger: Trigger): WatchSink {
    const views: Views = new Map();
    let missing = new Set<string>();
    let sawObjects = false;
    this.#views.set(trigger, views);
    this.#neverListed.add(trigger);
    return {
      beginList: () => {
        missing = new Set(views.keys());
      },
      observe: (object, deleted) => {
        sawObjects = true;
        missing.delete(this.#observe(trigger, views, object, deleted));
      },
      endList: () => {
        for (const name of missing) this.#forget(trigger, views, name);
        // A resource that the cluster does not serve is polled, and each empty answer changes nothing.
        const first = this.#neverListed.delete(trigger);
        if (first || sawObjects || !trigger.resource.optional) this.#resync();
        sawObjects = false;
      },
    };
  }

  #observe(trigger: Trigger, views: Views, object: KubeObject, deleted: boolean): string {
    const key = keyOf(trigger.resource, object);
    const name = nameOf(key);
    if (views.get(name)?.key.uid !== key.uid) this.#forget(trigger, views, name);
    const before = views.get(name)?.view;
    const after = deleted ? undefined : trigger.view(object, this.#settings);
    if (isDeepStrictEqual(before, after)) return name;
    if (after === undefined) views.delete(name);
    else views.set(name, { key, view: after });
    this.#wake(trigger, { key, before, after, deleted });
    return name;
  }

  #forget(trigger: Trigger, views: Views, name: string): void {
    const seen = views.get(name);
    if (!seen) return;
    views.delete(name);
    this.#wake(trigger, { key: seen.key, before: seen.view, after: undefined, deleted: true });
  }

  /** A list follows a gap, in which an object may have come and gone unseen: all that waits looks again. */
  #resync(): void {
    if (this.#neverListed.size > 0) return;
    this.#listed.resolve();
    for (const [trigger, views] of this.#views) {
      for (const { key, view } of views.values()) {
        this.#wake(trigger, { key, before: undefined, after: view, deleted: false });
      }
    }
  }

  #wake(trigger: Trigger, change: ViewChange<unknown>): void {
    if (this.#neverListed.size > 0) return;
    for (const hint of hintsFor(trigger, change, this)) this.#emit(hint);
  }
}
