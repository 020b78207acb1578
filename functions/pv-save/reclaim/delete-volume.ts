import { isDeferred, type Parameters, type VolumeBackend } from '../../../lib/backends/backend.ts';
import { handleOf } from '../../../lib/backends/migration.ts';
import type { DriverSettings } from '../../../lib/config/driver.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { DELETION_ALLOWED, isMarkedToKeep } from '../../../lib/hold/keep-mark.ts';
import { isHeldAsTwin } from '../../../lib/hold/names.ts';
import { readReasonToKeep, type VolumeUsers } from '../../../lib/hold/twins.ts';
import type { MergePatch } from '../../../lib/kube/client.ts';
import { isConflict } from '../../../lib/kube/errors.ts';
import { removingFinalizer } from '../../../lib/kube/finalizers.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import type { SecretRef } from '../../../lib/kube/secrets.ts';
import { isRunning } from '../../../lib/ledger/entry.ts';
import { listNames } from '../../../lib/list-names.ts';
import { DEFAULT_BACKOFF, inputBackoff } from '../../../lib/runtime/backoff.ts';
import type { LeasedScope } from '../../../lib/runtime/lease.ts';
import { keyOf } from '../../../lib/runtime/request.ts';
import { done, failedWith, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import { VOLUME_FINALIZER } from '../../../lib/volumes/identity.ts';
import { readLocationHints } from '../landmarks.ts';
import { findAttachedNodes } from '../look-ups.ts';
import { deleteWith } from '../missing-secret.ts';
import { forgetDeleted } from '../records/remember.ts';
import { deletedBefore } from './decide.ts';
import { deletionSecret, readSecretIfPresent } from './deletion-secret.ts';
import { FAILED_DELETE, keepVolume } from './hold.ts';
import { findUnprotectedUsers } from './unprotected-users.ts';

/** Returns what the deletion has to wait for, although nothing calls for a hold. */
async function findObstacle(
  scope: Scope,
  pv: PersistentVolume,
  { others, claim }: VolumeUsers,
  driverAttaches: boolean,
): Promise<Result | undefined> {
  const { recorder, request } = scope;
  const [nodes, pods] = await Promise.all([
    driverAttaches ? findAttachedNodes(scope, [pv, ...others], request.views) : [],
    findUnprotectedUsers(scope, pv, claim),
  ]);
  const name = `persistentvolume ${pv.metadata.name}`;
  if (pods.length > 0) {
    const message = `${name} is still used by the pod ${listNames(pods)}`;
    await recorder.warning(FAILED_DELETE, message);
    return requeueAfter(inputBackoff(DEFAULT_BACKOFF), message);
  }
  if (nodes.length === 0) return undefined;
  await recorder.warning(FAILED_DELETE, `${name} is still attached to node ${listNames(nodes)}`);
  return done;
}

const lettingGo = (pv: PersistentVolume): MergePatch | undefined =>
  isMarkedToKeep(pv) || isHeldAsTwin(pv) ? { metadata: { annotations: DELETION_ALLOWED } } : undefined;

/** Removes the PV of a volume that has been deleted. */
async function removePv({ kube }: Scope, pv: PersistentVolume, others: PersistentVolume[]): Promise<void> {
  // The other PVs were waiting for this one's policy to decide. They are told before this one goes.
  await Promise.all(others.map((other) => kube.update(persistentVolumes, other, lettingGo)));
  await kube.delete(persistentVolumes, pv);
  const terminating = await kube.get(persistentVolumes, pv.metadata);
  if (terminating) await kube.update(persistentVolumes, terminating, (it) => removingFinalizer(it, VOLUME_FINALIZER));
}

/** A twin whose hold has just ended may rank before a PV whose call is already under way. That PV's lease shows it. */
async function findLeased(
  { entries, controller, clock }: Scope,
  pvs: PersistentVolume[],
): Promise<PersistentVolume | undefined> {
  const theirs = await Promise.all(pvs.map(({ metadata }) => entries.get(controller, metadata.uid)));
  return pvs[theirs.findIndex((entry) => entry && isRunning(entry, clock.now()))];
}

async function prepareCall(
  scope: LeasedScope<unknown>,
  pv: PersistentVolume,
  driver: string,
): Promise<{ backend: VolumeBackend; attach: boolean; secret?: SecretRef; secrets?: Parameters }> {
  const backend = await scope.backend(driver, `${pv.spec.claimRef?.namespace} ${pv.spec.storageClassName}`);
  const { attach } = await backend.capabilities(scope.lease.deadline());
  const secret = await deletionSecret(scope.kube, pv);
  return { backend, attach, secret, secrets: await readSecretIfPresent(scope, driver, secret) };
}

/** Deletes the volume of a Released PV, and then the PV. A volume that must stay is held. */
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
    // A volume is held whether or not its driver answers, and the look at its users comes as late as it can.
    const preparing = prepareCall(scope, pv, driver.name);
    await preparing.catch(() => {});
    const sharing = await readReasonToKeep(scope, pv, scope.request.views);
    if (sharing.keep) return await keepVolume(scope, pv, sharing.keep);
    const { backend, attach, secret, secrets } = await preparing;
    const obstacle = await findObstacle(scope, pv, sharing, attach);
    if (obstacle) return obstacle;
    others = sharing.others;
    const first = deletedBefore(pv, others, scope.settings) ?? (await findLeased(scope, others));
    if (first) {
      // It may have been waiting for this PV, and no event of its own tells it that the wait is over.
      await scope.enqueue([keyOf(persistentVolumes, first)]);
      return requeueAfter(backoff, `the PV ${first.metadata.name} names the same volume, and is deleted first`);
    }
    // This read is the last thing before the call, so that a user's second thought has the least time to be missed.
    const current = await kube.get(persistentVolumes, pv.metadata);
    if (current?.metadata.resourceVersion !== pv.metadata.resourceVersion) return requeueAfter(0, 'the PV has changed');
    called = true;
    await deleteWith(backend, handleOf(pv) ?? '', {
      secret,
      secrets,
      deadline: lease.deadline(),
      locationHints: () => readLocationHints(kube, pv),
    });
  } catch (error) {
    if (isConflict(error)) return requeueAfter(0, 'the PV has changed');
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
