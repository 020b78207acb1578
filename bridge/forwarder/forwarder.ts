import { enabledControllers } from '../../functions/index.ts';
import { MINUTE, systemClock } from '../../lib/clock.ts';
import type { ClusterSettings } from '../../lib/config/schema.ts';
import { Kube } from '../../lib/kube/client.ts';
import { type Resource, resourcePath } from '../../lib/kube/resources.ts';
import type { Connection } from '../../lib/kube/transport.ts';
import type { Logger } from '../../lib/log.ts';
import type { Queues } from '../../lib/runtime/ports.ts';
import type { Message, Request } from '../../lib/runtime/request.ts';
import { reportUnreadable } from '../../lib/runtime/watch.ts';
import { Dispatcher, type OnError, type SharedIndexes } from './dispatcher.ts';
import { watchDynamicKinds } from './dynamic-watches.ts';
import { Debouncer, Outbox } from './outbox.ts';
import { Reflector, type WatchSink } from './reflector.ts';

interface ForwarderOptions {
  cluster: string;
  settings: ClusterSettings;
  connection: Connection;
  queues: Queues;
  log: Logger;
}

export interface Forwarder {
  /** Resolves once every resource has been listed. */
  ready: Promise<unknown>;
  /** Requests that have not been sent yet. */
  backlog(): number;
  /** Ends the reflectors and sends what is left. */
  stop(): Promise<void>;
}

function fanOut(sinks: WatchSink[]): WatchSink {
  return {
    beginList() {
      for (const sink of sinks) sink.beginList();
    },
    observe(object, deleted) {
      for (const sink of sinks) sink.observe(object, deleted);
    },
    bookmark(resourceVersion) {
      for (const sink of sinks) sink.bookmark?.(resourceVersion);
    },
    endList() {
      for (const sink of sinks) sink.endList();
    },
  };
}

/** Reports each object at most once a minute, however often it changes and however many watches fail on it. */
function errorReporter(connection: Connection, log: Logger): OnError {
  const recorder = { kube: new Kube(connection.transport), clock: systemClock, log };
  const recent = new Set<string>();
  return (error, { resource }, key) => {
    if (recent.has(key.uid)) return;
    recent.add(key.uid);
    setTimeout(() => recent.delete(key.uid), MINUTE).unref();
    void reportUnreadable(recorder, resource, key, error);
  };
}

/** Forwards what the controllers' watches ask for, with one reflector per resource. */
export function startForwarder({ cluster, settings, connection, queues, log }: ForwarderOptions): Forwarder {
  const stopping = new AbortController();
  const watched = new Map<string, { resource: Resource; sinks: WatchSink[]; metadataOnly: boolean }>();
  const onError = errorReporter(connection, log);
  const indexes: SharedIndexes = new Map();
  const inCluster = (request: Request): Message => ({ ...request, cluster });

  const controllers = enabledControllers(settings).map(({ name, watches }) => {
    const send = (requests: Request[]): Promise<void> => queues.send(name, requests.map(inCluster));
    const outbox = new Outbox(send, log.child({ concern: name }), stopping.signal);
    const debouncer = new Debouncer((request) => outbox.add(request));
    const dispatcher = new Dispatcher(
      settings,
      (request, { debounced }) => (debounced && !request.deleted ? debouncer : outbox).add(request),
      onError,
      indexes,
    );
    watchDynamicKinds(connection, dispatcher, log, stopping.signal);
    for (const watch of watches) {
      const path = resourcePath(watch.resource);
      const others = watched.get(path);
      const sinks = [...(others?.sinks ?? []), dispatcher.add(watch)];
      const metadataOnly = Boolean(watch.metadataOnly) && (others?.metadataOnly ?? true);
      watched.set(path, { resource: watch.resource, sinks, metadataOnly });
    }
    return { outbox, debouncer, dispatcher };
  });
  const reflectors = [...watched.values()].map(({ resource, sinks, metadataOnly }) =>
    new Reflector(connection, resource, fanOut(sinks), { metadataOnly }).run(stopping.signal, log),
  );

  return {
    ready: Promise.all(controllers.map(({ dispatcher }) => dispatcher.listed())),
    backlog: () => controllers.reduce((sum, { outbox }) => sum + outbox.size, 0),
    async stop() {
      stopping.abort();
      await Promise.all(reflectors);
      for (const { debouncer } of controllers) debouncer.flush();
      await Promise.all(controllers.map(({ outbox }) => outbox.drained()));
    },
  };
}
