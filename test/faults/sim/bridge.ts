import { Dispatcher } from '../../../bridge/forwarder/dispatcher.ts';
import { controllerNamed } from '../../../functions/index.ts';
import { SECOND } from '../../../lib/clock.ts';
import { encodeMessage } from '../../../lib/hosts/lambda/message.ts';
import { mergeRequests, queueKey } from '../../../lib/runtime/request.ts';

/** The real dispatchers, fed by watches that each keep their order but lag on their own. */
export class Bridge {
  #world;
  /** By resource. Empty while the bridge is down. */
  #watches = new Map();

  constructor(world) {
    this.#world = world;
    world.api.watchers.push(({ plural, before, after }) =>
      this.#deliver(plural, (sink) => sink.observe(after ?? before, !after)),
    );
  }

  /** Begins with an empty store, as after a crash. */
  start() {
    const { settings, queues, cluster } = this.#world;
    this.stop();
    const indexes = new Map();
    for (const [controller, queue] of queues) {
      const send = (request) => queue.send(encodeMessage({ ...this.#perhapsBare(request), cluster }));
      const pace = this.#debouncing(send);
      const dispatcher = new Dispatcher(
        settings,
        (request, { debounced }) => (debounced && !request.deleted ? pace : send)(request),
        (error) => this.#world.violate(`a watch threw: ${error}`),
        indexes,
      );
      for (const watch of controllerNamed(controller).watches) {
        const { plural } = watch.resource;
        if (!this.#watches.has(plural)) this.#watches.set(plural, { sinks: [], busyUntil: 0 });
        this.#watches.get(plural).sinks.push(dispatcher.add(watch));
      }
    }
    for (const plural of this.#watches.keys()) this.#list(plural);
  }

  stop() {
    this.#watches = new Map();
  }

  /** Every watch misses events for `ms`, is answered by 410 Gone, and lists again. */
  expireWatches(ms: number) {
    for (const [plural, watch] of this.#watches) {
      watch.expired = true;
      this.#world.scheduler.after(ms, () => {
        watch.expired = false;
        this.#list(plural);
      });
    }
  }

  /** One resource's events are held back for `ms`, so the views of it are stale while the others' events flow. */
  holdWatch(ms: number) {
    const watch = this.#world.random.pick([...this.#watches.values()]);
    if (watch) watch.busyUntil = Math.max(watch.busyUntil, this.#world.scheduler.now + ms);
  }

  /** As from a bridge of an earlier release, or when the message would be too long. */
  #perhapsBare(request) {
    return this.#world.random.chance(this.#world.plan.bare)
      ? { ...request, views: undefined, changedIn: undefined }
      : request;
  }

  /** Requests for one object that come within half a second go as one. */
  #debouncing(send) {
    const held = new Map();
    const release = (key: string) => {
      send(held.get(key));
      held.delete(key);
    };
    return (request) => {
      if (!held.has(queueKey(request))) this.#world.scheduler.after(500, () => release(queueKey(request)));
      held.set(queueKey(request), mergeRequests(held.get(queueKey(request)) ?? request, request));
    };
  }

  #list(plural: string) {
    const { api } = this.#world;
    const [objects, { resourceVersion }] = [api.all({ plural }), api];
    this.#deliver(plural, (sink) => {
      sink.beginList();
      for (const object of objects) sink.observe(object, false);
      sink.bookmark(resourceVersion);
      sink.endList();
    });
  }

  #deliver(plural: string, event) {
    const { scheduler, random, plan } = this.#world;
    const watch = this.#watches.get(plural);
    if (!watch || watch.expired) return;
    const lag = plural === plan.laggard ? random.between(0, 30 * SECOND) : random.spread(1, plan.lag);
    watch.busyUntil = Math.max(watch.busyUntil, scheduler.now + lag);
    scheduler.after(watch.busyUntil - scheduler.now, () => {
      if (this.#watches.get(plural) === watch) watch.sinks.forEach(event);
    });
  }
}
