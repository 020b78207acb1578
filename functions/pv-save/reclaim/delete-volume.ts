import { VOLUME_FINALIZER } from '../../../lib/api/volumes.ts';
import { isDeferred } from '../../../lib/backends/backend.ts';
import { handleOf } from '../../../lib/backends/migration.ts';
import type { DriverSettings } from '../../../lib/config/driver.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { removingFinalizer } from '../../../lib/kube/finalizers.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import { inputBackoff } from '../../../lib/runtime/backoff.ts';
import { keyOf } from '../../../lib/runtime/request.ts';
import { done, failedWith, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import type { LeasedScope } from '../../../lib/runtime/with-lease.ts';
import { findAttachedNodes } from '../look-ups.ts';
import { deleteWith } from '../missing-secret.ts';
import { forgetDeleted } from '../records/remember.ts';
import { deletedBefore } from './decide.ts';
import { deletionSecret, readSecretIfPresent } from './deletion-secret.ts';
import { marking, unmarking } from './keep-mark.ts';
import { readReasonToKeep } from './observe.ts';

export const FAILED_DELETE = 'VolumeFailedDelete';

/**
 * Returns the other PVs that name the volume, if it may be deleted.
 * Otherwise records why not, and returns undefined.
 */
async function checkUnused(
  scope: Scope,
  pv: PersistentVolume,
  driverAttaches: boolean,
): Promise<PersistentVolume[] | undefined> {
  const { kube, recorder, request } = scope;
  const { keep, others } = await readReasonToKeep(scope, pv, request.views);
  if (keep) {
    const { sharedWith } = keep;
    if (sharedWith) await kube.update(persistentVolumes, pv, (live) => marking(live, sharedWith));
    await recorder.warning(FAILED_DELETE, `The volume stays: ${keep.reason}`);
    return undefined;
  }
  const nodes = driverAttaches ? await findAttachedNodes(scope, [pv, ...others], request.views) : [];
  if (nodes.length === 0) return others;
  const message = `persistentvolume ${pv.metadata.name} is still attached to node ${listNames(nodes)}`;
  await recorder.warning(FAILED_DELETE, message);
  return undefined;
}

/** Removes the PV of a volume that has been deleted. */
async function removePv({ kube }: Scope, pv: PersistentVolume, others: PersistentVolume[]): Promise<void> {
  // The other PVs were waiting for this one's policy to decide. They are told before this one goes.
  await Promise.all(others.map((other) => kube.update(persistentVolumes, other, unmarking)));
  await kube.delete(persistentVolumes, pv);
  const terminating = await kube.get(persistentVolumes, pv.metadata);
  if (terminating) await kube.update(persistentVolumes, terminating, (it) => removingFinalizer(it, VOLUME_FINALIZER));
}

/** Deletes the volume of a Released PV, and then the PV. A volume that must stay is looked at again by the sweep. */
export async function deleteReleasedVolume(
  scope: LeasedScope<unknown>,
  pv: PersistentVolume,
  driver: { name: string; settings: DriverSettings },
): Promise<Result> {
  const { kube, lease, recorder } = scope;
  const { backoff } = driver.settings;
  let others: PersistentVolume[] | undefined;
  let called = false;
  try {
    const backend = await scope.backend(driver.name, `${pv.spec.claimRef?.namespace} ${pv.spec.storageClassName}`);
    const { attach } = await backend.capabilities(lease.deadline());
    const secret = await deletionSecret(kube, pv);
    const secrets = await readSecretIfPresent(scope, secret);
    others = await checkUnused(scope, pv, attach);
    if (!others) return done;
    const first = deletedBefore(pv, others, scope.settings);
    if (first) {
      // It may have been waiting for this PV, and no event of its own tells it that the wait is over.
      await scope.enqueue([keyOf(persistentVolumes, first)]);
      return requeueAfter(backoff, `the PV ${first.metadata.name} names the same volume, and is deleted first`);
    }
    // This read is the last thing before the call, so that a user's second thought has the least time to be missed.
    const current = await kube.get(persistentVolumes, pv.metadata);
    if (current?.metadata.resourceVersion !== pv.metadata.resourceVersion) return requeueAfter(0, 'the PV has changed');
    called = true;
    await deleteWith(backend, handleOf(pv) ?? '', { secret, secrets, deadline: lease.deadline() });
  } catch (error) {
    if (isDeferred(error)) return requeueAfter(error.retryAfter, error.details);
    await recorder.warning(FAILED_DELETE, errorMessage(error));
    return failedWith(error, called ? undefined : inputBackoff(backoff));
  }
  const { namespace, name } = pv.spec.claimRef ?? {};
  scope.log.info(
    { handle: handleOf(pv), claim: `${namespace}/${name}`, reason: 'its PV is Released under the policy Delete' },
    'volume deleted',
  );
  await forgetDeleted(scope, pv);
  await removePv(scope, pv, others);
  return done;
}
