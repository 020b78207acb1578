import { SECOND, systemClock } from '../../lib/clock.ts';
import { errorFields } from '../../lib/errors.ts';
import { Kube } from '../../lib/kube/client.ts';
import { discover } from '../../lib/kube/discovery.ts';
import type { Connection } from '../../lib/kube/transport.ts';
import type { Logger } from '../../lib/log.ts';
import type { DynamicKinds } from '../../lib/runtime/watch.ts';
import type { Dispatcher } from './dispatcher.ts';
import { Reflector } from './reflector.ts';

const DISCOVERY_POLL = 5 * SECOND;

/** Runs one watch for each kind that the watched objects name, for as long as any of them names it. */
export class DynamicWatches {
  readonly #connection: Connection;
  readonly #dispatcher: Dispatcher;
  readonly #log: Logger;
  readonly #signal: AbortSignal;
  readonly #running = new Map<string, AbortController>();
  #scheduled = false;

  constructor(connection: Connection, dispatcher: Dispatcher, log: Logger, signal: AbortSignal) {
    this.#connection = connection;
    this.#dispatcher = dispatcher;
    this.#log = log;
    this.#signal = signal;
  }

  /** Starts and stops watches. It is deferred, so that a whole list or chunk of events causes one comparison. */
  update(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      const wanted = this.#dispatcher.dynamicKinds();
      for (const [name, stop] of this.#running) {
        if (!wanted.has(name) && this.#running.delete(name)) stop.abort();
      }
      for (const [name, dynamicKinds] of wanted) {
        if (!this.#running.has(name)) void this.#keepWatching(name, dynamicKinds);
      }
    });
  }

  /** A kind may be named before its CRD exists, and may come back under another version. */
  async #keepWatching(name: string, dynamicKinds: DynamicKinds): Promise<void> {
    const stop = new AbortController();
    this.#running.set(name, stop);
    const signal = AbortSignal.any([this.#signal, stop.signal]);
    while (!signal.aborted) {
      await this.#watch(name, dynamicKinds, signal).catch((error: unknown) => {
        if (!signal.aborted) this.#log.warn({ resource: name, ...errorFields(error) }, 'discovery failed');
      });
      await systemClock.sleep(DISCOVERY_POLL, signal);
    }
  }

  async #watch(name: string, dynamicKinds: DynamicKinds, signal: AbortSignal): Promise<void> {
    const resource = await discover(new Kube(this.#connection.transport).withSignal(signal), name);
    if (!resource) return;
    const watch = dynamicKinds.watch(name, resource);
    const options = { metadataOnly: watch.metadataOnly, untilMissing: true };
    await new Reflector(this.#connection, resource, this.#dispatcher.attach(watch), options).run(signal, this.#log);
  }
}
