import type { KubeObject } from '../kube/objects.ts';
import type { Resource } from '../kube/resources.ts';
import type { View } from './view.ts';

export interface ObjectKey {
  kind: string;
  /** Empty for a cluster-scoped object. */
  namespace: string;
  name: string;
  uid: string;
}

/** What the bridge knew when it sent a request. */
interface Hints {
  /** The bridge saw the object's deletion. */
  deleted?: boolean;
  /** Which related objects to read, so that the reconciler need not list them. */
  views?: View[];
  /** For an object that depends on many namespaces: those in which something has changed. Absent if any may have. */
  changedIn?: string[];
  /** The last known fields of a deleted object, which can no longer be read. */
  lastSeen?: Record<string, string | boolean>;
}

/**
 * Asks a controller to reconcile one object. The reconciler reads that object live, so a request that is lost,
 * repeated or late costs only time.
 */
export interface ObjectRequest extends ObjectKey, Hints {
  type?: undefined;
}

/** Asks a controller for work that no object's UID identifies. `kind` is one of the controller's `taskKinds`. */
export interface Task extends Omit<ObjectKey, 'uid'>, Hints {
  type: 'task';
  /** The controller chooses it. Tasks with the same id share a ledger entry. */
  id: string;
}

/** What a watch or a reconciler can ask of a controller. */
export type Request = ObjectRequest | Task;

/** Asks a controller to renew the Lease `namespace/name`, which it holds in place of one of a driver's sidecars. */
export interface Renewal {
  type: 'renewal';
  driver: string;
  namespace: string;
  name: string;
}

/** Asks a controller to check that it could work now, and to write the answer to the ledger. */
export interface Probe {
  type: 'probe';
  sentAt: number;
}

/** What a queue holds. All clusters share a controller's queue. */
export type Message<Body = Request | Renewal | Probe> = Body & {
  cluster: string;
  /** How many reconciles in a row have led to it. Absent from what the bridge, the sweep or a command sends. */
  hops?: number;
};

export function keyOf({ kind }: Resource, { metadata }: KubeObject): ObjectKey {
  return { kind, namespace: metadata.namespace ?? '', name: metadata.name, uid: metadata.uid };
}

/** Returns `Kind/namespace/name`, or `Kind/name` for a cluster-scoped object. */
export function describeKey({ kind, namespace, name }: { kind: string; namespace?: string; name: string }): string {
  return [kind, namespace, name].filter(Boolean).join('/');
}

/** No namespace can have this name, so a release that has no probes finds nothing to do for one. */
const PROBE_KEY = { kind: 'StowageProbe', namespace: '', name: 'probe.stowage.dev' };
const RENEWAL_KIND = 'Lease';

/** Format 1 of ledger entries and queue messages has only an object's key, so the other types are stored as one. */
export function toStoredKey(request: Request | Renewal | Probe): ObjectKey {
  if (request.type === 'probe') return { ...PROBE_KEY, uid: String(request.sentAt) };
  const { namespace, name } = request;
  if (request.type === 'renewal') return { kind: RENEWAL_KIND, namespace, name, uid: request.driver };
  return { kind: request.kind, namespace, name, uid: request.type === 'task' ? request.id : request.uid };
}

/** The inverse of `toStoredKey`. A watch on any kind can report a deletion, so that is never a probe or a renewal. */
export function fromStoredKey(stored: ObjectKey & Hints, taskKinds: readonly string[] = []): Request | Renewal | Probe {
  const { uid, ...rest } = stored;
  const { kind, namespace, name, deleted } = rest;
  if (taskKinds.includes(kind)) return { ...rest, type: 'task', id: uid };
  if (deleted) return stored;
  if (kind === PROBE_KEY.kind && /^\d{1,15}$/.test(uid)) return { type: 'probe', sentAt: Number(uid) };
  return kind === RENEWAL_KIND ? { type: 'renewal', driver: uid, namespace, name } : stored;
}

/** Is equal for two requests that one reconcile can serve, and so is their key in a work queue. */
export function queueKey(request: Request | Renewal | Probe): string {
  return request.type === 'probe' ? request.type : JSON.stringify(toStoredKey(request));
}

/** As many as a message has room for. */
const MAX_CHANGED_NAMESPACES = 50;

/** Merges two requests with the same `queueKey` into one that asks for all that both do. */
export function mergeRequests<R extends Request | Renewal | Probe>(earlier: R, later: R): R {
  if (earlier.type === 'probe' && later.type === 'probe') return earlier.sentAt > later.sentAt ? earlier : later;
  const [a, b] = [earlier, later] as [Hints, Hints];
  const changedIn = a.changedIn && b.changedIn && [...new Set([...a.changedIn, ...b.changedIn])];
  return {
    ...later,
    deleted: a.deleted || b.deleted,
    views: b.views ?? a.views,
    lastSeen: b.lastSeen ?? a.lastSeen,
    changedIn: changedIn && changedIn.length <= MAX_CHANGED_NAMESPACES ? changedIn : undefined,
  };
}
