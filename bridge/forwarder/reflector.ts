import { MINUTE, SECOND, systemClock } from '../../lib/clock.ts';
import { errorFields } from '../../lib/errors.ts';
import { Kube, withQuery } from '../../lib/kube/client.ts';
import { isNotFound, KubeError } from '../../lib/kube/errors.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { type Resource, resourcePath } from '../../lib/kube/resources.ts';
import type { Connection } from '../../lib/kube/transport.ts';
import type { Logger } from '../../lib/log.ts';
import { backoffDelay } from '../../lib/runtime/backoff.ts';
import { watchEvents } from './watch-stream.ts';

export interface WatchSink {
  beginList(): void;
  observe(object: KubeObject, deleted: boolean): void;
  /** Every change up to this version has been observed. It is called before `endList` too. */
  bookmark?(resourceVersion: string): void;
  /** Whatever was not observed since `beginList` is gone. */
  endList(): void;
}

interface ReflectorOptions {
  /** The objects hold nothing but `metadata`. */
  metadataOnly?: boolean;
  /** End when the cluster no longer serves the resource. */
  untilMissing?: boolean;
  /** Milliseconds without a byte after which the stream is opened anew. */
  maxSilence?: number;
}

const METADATA = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1';
/** A watch lasts between once and twice this, so that watches which began together do not end together. */
const MIN_WATCH_SECONDS = 300;
/** The API server sends a bookmark each minute, unless nothing at all has changed. */
const MAX_SILENCE = 90 * SECOND;
const VERY_SHORT_WATCH = SECOND;
const RECONNECT = { start: SECOND / 4, max: 10 * SECOND };
const MAX_RETRY_AFTER = MINUTE;
const MISSING_RESOURCE_POLL = 10 * SECOND;

/** After these errors the resourceVersion is still good, and a new list would not help. */
const keepsVersion = (error: unknown): boolean =>
  error instanceof KubeError && [401, 403, 405, 429].includes(error.code);

const retryAfter = (error: unknown): number =>
  error instanceof KubeError ? Math.min(MAX_RETRY_AFTER, (error.status.details?.retryAfterSeconds ?? 0) * SECOND) : 0;

/**
 * Lists one resource and then watches it, as client-go's reflector does. A stream that merely ends is resumed.
 * After a failure, even a refused connection, it lists again: etcd may have been restored from a backup meanwhile.
 */
export class Reflector {
  readonly #connection: Connection;
  readonly #resource: Resource;
  readonly #sink: WatchSink;
  readonly #options: ReflectorOptions;
  /** Where the next watch begins. Empty when a list must come first. */
  #version = '';
  #everListed = false;

  constructor(connection: Connection, resource: Resource, sink: WatchSink, options: ReflectorOptions = {}) {
    this.#options = options;
    this.#connection = connection;
    this.#resource = resource;
    this.#sink = sink;
  }

  /** Runs until `signal` aborts. It never rejects. */
  async run(signal: AbortSignal, log: Logger): Promise<void> {
    const kube = new Kube(this.#connection.transport).withSignal(signal);
    let quickEnds = 0;
    while (!signal.aborted) {
      const began = Date.now();
      let leastDelay = 0;
      try {
        await this.#listAndWatch(kube, signal);
      } catch (error) {
        if (signal.aborted || (isNotFound(error) && this.#options.untilMissing)) return;
        log.warn({ kind: this.#resource.kind, ...errorFields(error) }, 'watch interrupted');
        if (!keepsVersion(error)) this.#version = '';
        leastDelay = retryAfter(error);
      }
      quickEnds = Date.now() - began < RECONNECT.max ? quickEnds + 1 : 0;
      await systemClock.sleep(Math.max(leastDelay, backoffDelay(RECONNECT, quickEnds, Math.random())), signal);
    }
  }

  async #listAndWatch(kube: Kube, signal: AbortSignal): Promise<void> {
    if (this.#version) await this.#checkVersion(kube);
    else await this.#list(kube);
    if (this.#version) await this.#watch(signal);
    else await systemClock.sleep(MISSING_RESOURCE_POLL, signal);
  }

  /** A restore of etcd takes resourceVersions back, and a watch from a future version gets no events and no error. */
  async #checkVersion(kube: Kube): Promise<void> {
    const current = await kube.currentVersion(this.#resource);
    if (current && Number(current) < Number(this.#version)) {
      throw new Error(`the resourceVersion went back from ${this.#version} to ${current}`);
    }
  }

  async #list(kube: Kube): Promise<void> {
    let version = '';
    this.#sink.beginList();
    try {
      for await (const page of kube.pages(this.#resource, { metadataOnly: this.#options.metadataOnly })) {
        for (const object of page.items) this.#sink.observe(object, false);
        version = page.resourceVersion;
      }
    } catch (error) {
      // The bridge sends nothing until every kind has been listed. An optional kind that the server cannot list, such as
      // a CRD whose conversion webhook is down, counts as empty until it can.
      if (error instanceof KubeError && this.#resource.optional && !this.#everListed) this.#endList();
      throw error;
    }
    this.#sink.bookmark?.(version);
    this.#endList();
    this.#version = version;
  }

  #endList(): void {
    this.#everListed = true;
    this.#sink.endList();
  }

  async #watch(signal: AbortSignal): Promise<void> {
    const { metadataOnly, maxSilence = MAX_SILENCE } = this.#options;
    const path = withQuery(resourcePath(this.#resource), {
      watch: 'true',
      allowWatchBookmarks: 'true',
      resourceVersion: this.#version,
      timeoutSeconds: String(Math.round(MIN_WATCH_SECONDS * (1 + Math.random()))),
    });
    const request = { method: 'GET', path, accept: metadataOnly ? METADATA : undefined } as const;
    const began = Date.now();
    let sawEvent = false;
    for await (const { type, object } of watchEvents(this.#connection, request, maxSilence, signal)) {
      if (type === 'BOOKMARK') this.#sink.bookmark?.(object.metadata.resourceVersion);
      else this.#sink.observe(object, type === 'DELETED');
      this.#version = object.metadata.resourceVersion;
      sawEvent = true;
    }
    if (!sawEvent && Date.now() - began < VERY_SHORT_WATCH) throw new Error('the watch ended at once, with no event');
  }
}
