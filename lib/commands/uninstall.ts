import type { ClusterSettings } from '../config/schema.ts';
import type { Kube } from '../kube/client.ts';
import { isTerminating, type KubeObject } from '../kube/objects.ts';
import type { Resource } from '../kube/resources.ts';
import { listNames } from '../list-names.ts';

/** What `stowage uninstall` knows while it decides which finalizers to remove. */
export interface UninstallScope {
  settings: ClusterSettings;
  /**
   * With `--keep-finalizers`, Kubernetes' controllers and the stock sidecars take over the finalizers
   * that they know.
   */
  handOver: boolean;
  /** Each list is made once for a plan, however many finalizers ask for it. */
  listAs: Kube['listAs'];
  findByUid<T extends KubeObject>(resource: Resource<T>, uid: string): Promise<T | undefined>;
}

/** A finalizer that a controller puts on one kind of object. */
export interface Finalizer<T extends KubeObject = KubeObject> {
  name: string;
  resource: Resource<T>;
  /** These are removed together with the finalizer, since they would be untrue without it. */
  annotations?: string[];
  /** Every object of the kind is in the way, even one that has not been given the finalizer yet. */
  concernsAll?: boolean;
  /** For a name that Kubernetes or the sidecars use too: whether this object's finalizer is Stowage's to remove. */
  isOurs?(object: T, scope: UninstallScope): boolean;
  /** How to be rid of it before its controller is turned off, unless waiting will do. */
  remedy?: string;
  /** Returns why the finalizer cannot be removed yet, or undefined if it can. */
  stillNeeded(object: T, scope: UninstallScope): Promise<string | undefined>;
}

/** Infers the type of a finalizer's objects from its resource. */
export function defineFinalizer<T extends KubeObject>(finalizer: Finalizer<T>): Finalizer {
  return finalizer;
}

/**
 * A `stillNeeded` for a finalizer that protects an object in use.
 * Without it, a terminating object would go at once.
 */
export async function whileUsed(
  object: KubeObject,
  dependents: () => Promise<readonly string[]>,
): Promise<string | undefined> {
  const names = isTerminating(object) ? await dependents() : [];
  return names.length > 0 ? `It is being deleted, but is used by ${listNames(names)}` : undefined;
}
