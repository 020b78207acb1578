import { ignoreNotFound } from '../../lib/kube/errors.ts';
import { addingFinalizer, removingFinalizer } from '../../lib/kube/finalizers.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { listNames } from '../../lib/list-names.ts';
import { done, type Result, terminal } from '../../lib/runtime/result.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { describeClassUsers } from './class-users.ts';
import { needOf } from './decide.ts';
import { classProtector, PROTECTORS, type Protector } from './dependents.ts';

async function describeDependents(scope: Scope, protector: Protector, object: KubeObject): Promise<string> {
  if (protector === classProtector) return describeClassUsers(scope);
  return listNames(await protector.readDependents(scope.kube, object));
}

export async function reconcile(scope: Scope): Promise<Result> {
  const { kube, request, settings, recorder } = scope;
  const protector = PROTECTORS.find(({ resource }) => resource.kind === request.kind);
  if (!protector) return terminal(`protection does not handle ${request.kind}`);
  const { resource, finalizer } = protector;
  const object = await kube.get(resource, request);
  const need = object && needOf(object, finalizer, settings);
  if (!need) return done;

  // The reads begin only now that the object has been read as terminating, so they miss no user.
  const dependents = need === 'release' ? await describeDependents(scope, protector, object) : '';
  if (dependents) {
    await recorder.normal('DeletionHeld', `Deletion waits for ${dependents}`, { single: true });
    return done;
  }
  const patch = need === 'add' ? addingFinalizer(object, finalizer) : removingFinalizer(object, finalizer);
  if (patch) await kube.patch(resource, object, patch).catch(ignoreNotFound);
  return done;
}
