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

/**
 * Asks a controller to reconcile one object. The reconciler reads that object live, so a request that is lost,
 * repeated or late costs only time.
 */
export interface Request extends ObjectKey {
  /** The bridge saw the object's deletion. */
  deleted?: boolean;
  /** Where to find the objects that this one has to do with. */
  views?: View[];
  /**
   * For an object that depends on many namespaces: those in which something has changed.
   * Without it, anything may have.
   */
  changedIn?: string[];
  /** What the bridge last knew of a deleted object, which no read can tell any more. */
  lastSeen?: Record<string, string | boolean>;
}

/** As many as a message has room for. */
export const MOST_CHANGED_NAMESPACES = 50;

/** Returns the one request that asks for all that two requests about one object do. */
export function mergeRequests<R extends Request>(earlier: R, later: R): R {
  const changedIn = earlier.changedIn && later.changedIn && [...new Set([...earlier.changedIn, ...later.changedIn])];
  return {
    ...later,
    deleted: earlier.deleted || later.deleted,
    views: later.views ?? earlier.views,
    lastSeen: later.lastSeen ?? earlier.lastSeen,
    changedIn: changedIn && changedIn.length <= MOST_CHANGED_NAMESPACES ? changedIn : undefined,
  };
}

export function keyOf({ kind }: Resource, { metadata }: KubeObject): ObjectKey {
  return { kind, namespace: metadata.namespace ?? '', name: metadata.name, uid: metadata.uid };
}

/** Returns `Kind/namespace/name`, or `Kind/name` for a cluster-scoped object. */
export function describeKey({ kind, namespace, name }: { kind: string; namespace?: string; name: string }): string {
  return [kind, namespace, name].filter(Boolean).join('/');
}
