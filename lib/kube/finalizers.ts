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

/**
 * On a terminating object, an annotation that guards a finalizer must be removed in an earlier write than the
 * finalizer.
 */
export function removingAnnotations({ metadata }: KubeObject, annotations: readonly string[]): MergePatch | undefined {
  const present = annotations.filter((key) => metadata.annotations?.[key] !== undefined);
  return present.length > 0
    ? { metadata: { annotations: Object.fromEntries(present.map((key) => [key, null])) } }
    : undefined;
}
