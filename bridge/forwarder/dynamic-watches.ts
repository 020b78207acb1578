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

/** Runs one watch for each kind that the dispatcher's objects name, for as long as any of them names it. */
export function watchDynamicKinds(connection: Connection, dispatcher: Dispatcher, log: Logger, end: AbortSignal): void {
  const running = new Map<string, AbortController>();
  let scheduled = false;

  async function watchKind(name: string, dynamicKinds: DynamicKinds, signal: AbortSignal): Promise<void> {
    const resource = await discover(new Kube(connection.transport).withSignal(signal), name);
    if (!resource) return;
    const watch = dynamicKinds.watch(name, resource);
    const options = { metadataOnly: watch.metadataOnly, untilMissing: true };
    await new Reflector(connection, resource, dispatcher.attach(watch), options).run(signal, log);
  }

  /** A kind may be named before its CRD exists, and may come back under another version. */
  async function keepWatching(name: string, dynamicKinds: DynamicKinds): Promise<void> {
    const stop = new AbortController();
    running.set(name, stop);
    const signal = AbortSignal.any([end, stop.signal]);
    while (!signal.aborted) {
      await watchKind(name, dynamicKinds, signal).catch((error: unknown) => {
        if (!signal.aborted) log.warn({ resource: name, ...errorFields(error) }, 'discovery failed');
      });
      await systemClock.sleep(DISCOVERY_POLL, signal);
    }
  }

  function startAndStopWatches(): void {
    scheduled = false;
    const wanted = dispatcher.dynamicKinds();
    for (const [name, stop] of running) if (!wanted.has(name) && running.delete(name)) stop.abort();
    for (const [name, dynamicKinds] of wanted) if (!running.has(name)) void keepWatching(name, dynamicKinds);
  }

  // Deferred, so that a whole list or chunk of events causes one comparison.
  dispatcher.onDynamicKindsChanged = () => {
    if (!scheduled) setImmediate(startAndStopWatches);
    scheduled = true;
  };
}
