import { type Finalizer, whileUsed } from '../../lib/commands/uninstall.ts';
import { isEnabled } from '../../lib/config/schema.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { PROTECTORS } from './dependents.ts';
import { CLASS } from './kinds.ts';

const wasAddedByStowage = ({ metadata }: KubeObject, finalizer: string): boolean =>
  (metadata.managedFields ?? []).some(
    ({ manager, fieldsV1 }) => manager === 'stowage' && JSON.stringify(fieldsV1 ?? {}).includes(finalizer),
  );

export const finalizers: Finalizer[] = PROTECTORS.map(({ resource, finalizer, readDependents }) => ({
  name: finalizer,
  resource,
  // With Kubernetes' own controllers on, or about to be, these finalizers are theirs, unless they did not add one.
  isOurs: (object, { settings, handOver }) =>
    isEnabled(settings, 'protection') &&
    !handOver &&
    (!settings.builtins || (resource === CLASS.resource && wasAddedByStowage(object, finalizer))),
  remedy: "Run Kubernetes' protection controllers and set builtins: on. From a class, remove it with kubectl",
  stillNeeded: (object, scope) => whileUsed(object, () => readDependents(scope, object)),
}));
