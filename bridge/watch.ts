import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { backoffDelay } from '../lib/backoff.ts';
import { SECOND, systemClock } from '../lib/clock.ts';
import { errorMessage } from '../lib/errors.ts';
import { Kube, withQuery } from '../lib/kube/client.ts';
import { isGone, isNotFound, KubeError, type Status } from '../lib/kube/errors.ts';
import type { KubeObject } from '../lib/kube/objects.ts';
import { type Resource, resourcePath } from '../lib/kube/resources.ts';
import type { Connection } from '../lib/kube/transport.ts';
import type { Logger } from '../lib/log.ts';

export interface WatchSink {
  beginList(): void;
  observe(object: KubeObject, deleted: boolean): void;
  /** Whatever was not observed since `beginList` is gone. */
  endList(): void;
}

type WatchEvent =
  { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: KubeObject } | { type: 'ERROR'; object: Status };

export interface WatchOptions {
  /** The objects hold nothing but `metadata`. */
  metadataOnly?: boolean;
  /** End when the cluster no longer serves the resource. */
  untilMissing?: boolean;
}

const METADATA = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1';
const WATCH_SECONDS = 300;
/** The server ends a watch on time. One that outlasts this has lost its connection without a word. */
const SILENT_DEATH = (WATCH_SECONDS + 30) * SECOND;
const RECONNECT = { start: SECOND / 4, max: 10 * SECOND };
const MISSING_RESOURCE_POLL = 10 * SECOND;

/** Lists one resource, then watches it, and lists again when the server has forgotten where the watch was. */
export class Watch {
  readonly #connection: Connection;
  readonly #resource: Resource;
  readonly #sink: WatchSink;
  readonly #options: WatchOptions;
  #version = '';

  constructor(connection: Connection, resource: Resource, sink: WatchSink, options: WatchOptions = {}) {
    this.#options = options;
    this.#connection = connection;
    this.#resource = resource;
    this.#sink = sink;
  }

  /** Runs until `signal` aborts. */
  async run(signal: AbortSignal, log: Logger): Promise<void> {
    let quickEnds = 0;
    while (!signal.aborted) {
      const began = Date.now();
      try {
        await this.#turn(signal);
      } catch (error) {
        if (isNotFound(error) && this.#options.untilMissing) return;
        if (!signal.aborted) log.warn({ kind: this.#resource.kind, error: errorMessage(error) }, 'watch interrupted');
      }
      quickEnds = Date.now() - began < RECONNECT.max ? quickEnds + 1 : 0;
      if (quickEnds > 0) await systemClock.sleep(backoffDelay(RECONNECT, quickEnds, Math.random()), signal);
    }
  }

  async #turn(signal: AbortSignal): Promise<void> {
    if (!this.#version) await this.#list();
    if (!this.#version) return systemClock.sleep(MISSING_RESOURCE_POLL, signal);
    await this.#follow(signal).catch((error: unknown) => {
      if (isGone(error) || isNotFound(error)) this.#version = '';
      throw error;
    });
  }

  async #list(): Promise<void> {
    let version = '';
    this.#sink.beginList();
    const { metadataOnly } = this.#options;
    for await (const page of new Kube(this.#connection.transport).pages(this.#resource, { metadataOnly })) {
      for (const object of page.items) this.#sink.observe(object, false);
      version = page.resourceVersion;
    }
    this.#sink.endList();
    this.#version = version;
  }

  async #follow(signal: AbortSignal): Promise<void> {
    const path = withQuery(resourcePath(this.#resource), {
      watch: 'true',
      allowWatchBookmarks: 'true',
      resourceVersion: this.#version,
      timeoutSeconds: String(WATCH_SECONDS),
    });
    const ended = new AbortController();
    const timer = setTimeout(() => ended.abort(), SILENT_DEATH);
    try {
      const accept = this.#options.metadataOnly ? METADATA : undefined;
      const response = await this.#connection.stream(
        { method: 'GET', path, accept },
        AbortSignal.any([signal, ended.signal]),
      );
      if (response.statusCode !== 200) throw KubeError.fromResponse(response.statusCode ?? 0, await text(response));
      // A break that comes after the reader has let go must not be an unhandled error.
      response.on('error', () => {});
      for await (const line of createInterface({ input: response })) this.#apply(JSON.parse(line));
    } finally {
      clearTimeout(timer);
      ended.abort();
    }
  }

  #apply(event: WatchEvent): void {
    if (event.type === 'ERROR') throw new KubeError(event.object.code ?? 500, event.object);
    if (event.type !== 'BOOKMARK') this.#sink.observe(event.object, event.type === 'DELETED');
    this.#version = event.object.metadata.resourceVersion;
  }
}
