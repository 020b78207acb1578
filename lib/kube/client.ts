import { randomUUID } from 'node:crypto';
import { type Clock, systemClock } from '../clock.ts';
import { ignoring } from '../errors.ts';
import { abortable } from '../timeouts.ts';
import { ignoreNotFound, isConflict, isGone, isNotFound, KubeError } from './errors.ts';
import type { Draft, KubeObject } from './objects.ts';
import { type Resource, resourcePath } from './resources.ts';
import { SharedReads } from './shared-reads.ts';
import type { KubeRequest, Transport } from './transport.ts';

export interface ObjectName {
  name: string;
  namespace?: string;
  /** If given, an object of the same name with another UID counts as missing. */
  uid?: string;
}

export interface ListOptions {
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  /** The items hold nothing but `metadata`. */
  metadataOnly?: boolean;
}

interface PageOptions extends ListOptions {
  /** If etcd is compacted between two pages, go on from the newest state. The pages are then no longer one snapshot. */
  allowInconsistent?: boolean;
}

interface ListResponse<T> {
  items: T[] | null;
  metadata: { resourceVersion: string; continue?: string };
}

export interface Page<T> {
  items: T[];
  /** Empty for an optional resource that the cluster does not serve. */
  resourceVersion: string;
}

interface WriteOptions {
  subresource?: 'status';
  dryRun?: boolean;
  deadline?: number;
}

/** A JSON merge patch: `null` removes a field, and a list replaces the whole list. */
export type MergePatch = { metadata?: object; [field: string]: unknown };

/** No object is named `.` or `..`, and in a URL either would lead to another object. */
export const isObjectName = (name = ''): boolean => !/^\.{0,2}$/.test(name);

const PAGE_SIZE = '500';
const CONFLICT_RETRIES = 5;
const EXPIRED_LIST_RETRIES = 2;
const METADATA_LIST = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';

const whole = <T>(object: T): T => object;
const projectionIds = new WeakMap<object, string>();

export function withQuery(path: string, parameters: Record<string, string | undefined>): string {
  const given = Object.entries(parameters).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

/** Reads are live, never cached. Changes to an existing object are guarded by its UID and resourceVersion. */
export class Kube {
  readonly #transport: Transport;
  #shared: SharedReads;
  #signal: AbortSignal | undefined;

  constructor(transport: Transport, clock: Clock = systemClock) {
    this.#transport = transport;
    this.#shared = new SharedReads(clock);
  }

  /**
   * Returns a client whose calls reject as soon as `signal` aborts. A write that was under way may still land.
   * It shares reads with this client, and a shared read goes on for its other callers.
   */
  withSignal(signal: AbortSignal): Kube {
    const kube = new Kube(this.#transport);
    kube.#shared = this.#shared;
    kube.#signal = this.#signal ? AbortSignal.any([this.#signal, signal]) : signal;
    return kube;
  }

  async requestText(request: KubeRequest): Promise<string> {
    const signal = this.#signal;
    const { status, body } = await abortable(() => this.#transport({ signal, ...request }), signal);
    if (status >= 300) throw KubeError.fromResponse(status, body);
    return body;
  }

  async request<T>(request: KubeRequest): Promise<T> {
    const body = await this.requestText(request);
    try {
      return JSON.parse(body);
    } catch {
      // The parser's own message quotes the body, which may be a Secret.
      throw new Error(`${request.method} ${request.path} was answered with something other than JSON`);
    }
  }

  async get<T extends KubeObject>(resource: Resource<T>, name: ObjectName): Promise<T | undefined> {
    if (!isObjectName(name.name) || (name.namespace && !isObjectName(name.namespace))) return undefined;
    const object = await this.request<T>({ method: 'GET', path: resourcePath(resource, name) }).catch(ignoreNotFound);
    return !name.uid || object?.metadata.uid === name.uid ? object : undefined;
  }

  /** Like `get`, for an object that many keys depend on. Concurrent callers share it, so it must not be changed. */
  getShared<T extends KubeObject>(resource: Resource<T>, name: ObjectName): Promise<T | undefined> {
    return this.#share([resourcePath(resource), name], (kube) => kube.get(resource, name));
  }

  /** The list begins after this call. Concurrent callers share it, so its items must not be changed. */
  list<T extends KubeObject>(resource: Resource<T>, options: ListOptions = {}): Promise<readonly T[]> {
    return this.listAs(resource, options, whole<T>);
  }

  /**
   * Like `list`, but it holds one page at a time, and keeps only what `project` makes of each object. An undefined
   * result leaves the object out. Callers share a list only if they pass the very same function.
   */
  listAs<T extends KubeObject, Item>(
    resource: Resource<T>,
    options: ListOptions,
    project: (object: T) => Item | undefined,
  ): Promise<readonly Item[]> {
    const projection = projectionIds.get(project) ?? randomUUID();
    projectionIds.set(project, projection);
    const fold = async (kube: Kube): Promise<Item[]> => {
      const kept: Item[] = [];
      for await (const { items } of kube.pages(resource, options)) {
        kept.push(...items.map((object) => project(object)).filter((item) => item !== undefined));
      }
      return kept;
    };
    return this.#share([resourcePath(resource), options, projection], async (kube) => {
      for (let retries = 0; ; retries++) {
        try {
          return await fold(kube);
        } catch (error) {
          if (!isGone(error) || retries === EXPIRED_LIST_RETRIES) throw error;
        }
      }
    });
  }

  /** One consistent list, a page at a time. It fails with 410 Gone if etcd is compacted between two pages. */
  async *pages<T extends KubeObject>(resource: Resource<T>, options: PageOptions = {}): AsyncGenerator<Page<T>> {
    const { namespace, labelSelector, fieldSelector } = options;
    const path = resourcePath(resource, { namespace });
    let next: string | undefined;
    do {
      const page = await this.request<ListResponse<T>>({
        method: 'GET',
        path: withQuery(path, { limit: PAGE_SIZE, continue: next, labelSelector, fieldSelector }),
        accept: options.metadataOnly ? METADATA_LIST : undefined,
      }).catch((error: unknown): ListResponse<T> => {
        if (resource.optional && isNotFound(error)) return { items: [], metadata: { resourceVersion: '' } };
        const token = options.allowInconsistent && isGone(error) ? error.status.metadata?.continue : undefined;
        if (!token) throw error;
        return { items: [], metadata: { resourceVersion: '', continue: token } };
      });
      yield { items: page.items ?? [], resourceVersion: page.metadata.resourceVersion ?? '' };
      next = page.metadata.continue;
    } while (next);
  }

  /** Like `get`, and also returns a resourceVersion at which the answer held. A GET gives none for a missing object. */
  async getWithVersion<T extends KubeObject>(
    resource: Resource<T>,
    { namespace, name }: ObjectName,
  ): Promise<{ object: T | undefined; resourceVersion: string }> {
    const path = withQuery(resourcePath(resource, { namespace }), { fieldSelector: `metadata.name=${name}` });
    const { items, metadata } = await this.request<ListResponse<T>>({ method: 'GET', path });
    return { object: items?.[0], resourceVersion: metadata.resourceVersion };
  }

  /** Returns the resourceVersion that a list would have now, at the cost of one object's metadata. */
  async currentVersion(resource: Resource): Promise<string> {
    const path = withQuery(resourcePath(resource), { limit: '1' });
    const list = await this.request<ListResponse<KubeObject>>({ method: 'GET', path, accept: METADATA_LIST });
    return list.metadata.resourceVersion;
  }

  create<T extends KubeObject>(resource: Resource<T>, draft: Draft<T>, options: WriteOptions = {}): Promise<T> {
    const path = resourcePath(resource, { namespace: draft.metadata.namespace });
    return this.#write('POST', path, { apiVersion: resource.apiVersion, kind: resource.kind, ...draft }, options);
  }

  /** Throws a conflict unless the stored object still has `object`'s UID and resourceVersion. */
  patch<T extends KubeObject>(resource: Resource<T>, object: T, patch: MergePatch, options?: WriteOptions): Promise<T> {
    const { uid, resourceVersion } = object.metadata;
    const body = { ...patch, metadata: { ...patch.metadata, uid, resourceVersion } };
    return this.#write('PATCH', resourcePath(resource, object.metadata), body, options, 'application/merge-patch+json');
  }

  /**
   * Applies the patch that `change` returns, if any. After a conflict it reads the object and calls `change` again.
   * Returns the resulting object, or undefined if it is gone.
   */
  async update<T extends KubeObject>(
    resource: Resource<T>,
    object: T,
    change: (current: T) => MergePatch | undefined,
    options?: WriteOptions,
  ): Promise<T | undefined> {
    let current: T | undefined = object;
    for (let conflicts = 0; current; conflicts++) {
      const patch = change(current);
      if (!patch) break;
      try {
        return await this.patch(resource, current, patch, options).catch(ignoreNotFound);
      } catch (error) {
        if (!isConflict(error) || conflicts === CONFLICT_RETRIES) throw error;
        current = await this.get(resource, object.metadata);
      }
    }
    return current;
  }

  /** Server-side apply with force, for objects that only Stowage manages. */
  apply<T extends KubeObject>(resource: Resource<T>, draft: Draft<T> & Record<string, unknown>): Promise<T> {
    return this.request({
      method: 'PATCH',
      path: withQuery(resourcePath(resource, draft.metadata), { fieldManager: 'stowage', force: 'true' }),
      contentType: 'application/apply-patch+yaml',
      body: { apiVersion: resource.apiVersion, kind: resource.kind, ...draft },
    });
  }

  /** Deletes with a UID precondition. An object that is already gone, or has been replaced, counts as deleted. */
  async delete(resource: Resource, { metadata }: KubeObject, { dryRun }: WriteOptions = {}): Promise<void> {
    // With a body, the API server reads no options from the query.
    const body = { preconditions: { uid: metadata.uid }, dryRun: dryRun ? ['All'] : undefined };
    await this.#write('DELETE', resourcePath(resource, metadata), body).catch(ignoring(isNotFound, isConflict));
  }

  /** `read` gets a client without this one's signal, so that one caller cannot end the read for the others. */
  #share<T>(key: unknown, read: (kube: Kube) => Promise<T>): Promise<T> {
    const begin = (): Promise<T> => read(this.#signal ? new Kube(this.#transport) : this);
    return abortable(() => this.#shared.read(JSON.stringify(key), begin), this.#signal);
  }

  #write<T>(
    method: KubeRequest['method'],
    path: string,
    body: unknown,
    { subresource, dryRun, deadline }: WriteOptions = {},
    contentType?: string,
  ): Promise<T> {
    const target = withQuery(subresource ? `${path}/${subresource}` : path, { dryRun: dryRun ? 'All' : undefined });
    return this.request({ method, path: target, body, contentType, deadline });
  }
}
