import { ignoreNotFound } from '../../lib/kube/errors.ts';
import { listNames, normal, recordEvent } from '../../lib/kube/events.ts';
import { addingFinalizer, removingFinalizer } from '../../lib/kube/finalizers.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes, pods } from '../../lib/kube/resources.ts';
import type { Context, Reconciler } from '../../lib/loop/context.ts';
import type { ObjectKey } from '../../lib/loop/message.ts';
import { done, type Outcome, stop } from '../../lib/loop/outcome.ts';
import { CLAIM, CLASS, claimHolders, classHolders, needOf, type Protected, VOLUME, volumeHolders } from './decide.ts';

async function protect<T extends KubeObject>(
  context: Context,
  key: ObjectKey,
  { resource, finalizer }: Protected<T>,
  findHolders: (object: T) => Promise<string[]>,
): Promise<Outcome> {
  const object = await context.kube.get(resource, key);
  const need = object && needOf(object, finalizer, context.settings);
  if (!need) return done;

  // The lists begin only now that the object has been read as terminating, so they miss no user.
  const holders = need === 'release' ? await findHolders(object) : [];
  if (holders.length > 0) {
    const notice = normal('DeletionHeld', `Deletion waits for ${listNames(holders)}`);
    await recordEvent(context, resource, key, { ...notice, single: true });
    return done;
  }
  const patch = need === 'add' ? addingFinalizer(object, finalizer) : removingFinalizer(object, finalizer);
  if (patch) await context.kube.patch(resource, object, patch).catch(ignoreNotFound);
  return done;
}

export const reconcile: Reconciler = async (context, key) => {
  const { kube } = context;
  switch (key.kind) {
    case CLAIM.resource.kind:
      return protect(context, key, CLAIM, async (claim) =>
        claimHolders(claim, await kube.list(pods, { namespace: key.namespace })),
      );
    case VOLUME.resource.kind:
      return protect(context, key, VOLUME, async (volume) => volumeHolders(volume));
    case CLASS.resource.kind:
      // A class passes from a claim to its PV, so claims are listed first.
      return protect(context, key, CLASS, async () =>
        classHolders(key.name, await kube.list(claims), await kube.list(persistentVolumes)),
      );
    default:
      return stop(`protection does not handle ${key.kind}`);
  }
};
