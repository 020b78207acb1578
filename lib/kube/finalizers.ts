import type { MergePatch } from './client.ts';
import type { KubeObject } from './objects.ts';

export function hasFinalizer({ metadata }: { metadata?: { finalizers?: string[] } }, finalizer: string): boolean {
  return metadata?.finalizers?.includes(finalizer) ?? false;
}

/** The patch that adds a finalizer, if one is needed. The client's resourceVersion guard protects the other entries. */
export function addingFinalizer(object: KubeObject, finalizer: string): MergePatch | undefined {
  if (hasFinalizer(object, finalizer)) return undefined;
  return { metadata: { finalizers: [...(object.metadata.finalizers ?? []), finalizer] } };
}

export function removingFinalizer(object: KubeObject, finalizer: string): MergePatch | undefined {
  if (!hasFinalizer(object, finalizer)) return undefined;
  return { metadata: { finalizers: object.metadata.finalizers?.filter((other) => other !== finalizer) } };
}

/** For an annotation that guards a finalizer. On an object that is being deleted, it has to go in an earlier write. */
export function removingAnnotation({ metadata }: KubeObject, annotation: string): MergePatch | undefined {
  return metadata.annotations?.[annotation] === undefined
    ? undefined
    : { metadata: { annotations: { [annotation]: null } } };
}
