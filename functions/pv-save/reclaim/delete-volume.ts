import { isDeferred, type Parameters, type VolumeBackend } from '../../../lib/backends/backend.ts';
import { handleOf } from '../../../lib/backends/migration.ts';
import type { DriverSettings } from '../../../lib/config/driver.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { DELETION_ALLOWED, isMarkedToKeep } from '../../../lib/hold/keep-mark.ts';
import { isHeldAsTwin } from '../../../lib/hold/names.ts';
import { readReasonToKeep, type VolumeUsers } from '../../../lib/hold/twins.ts';
import { claimsNamedBy } from '../../../lib/kube/claims.ts';
import type { MergePatch } from '../../../lib/kube/client.ts';
import { isConflict } from '../../../lib/kube/errors.ts';
import { removingFinalizer } from '../../../lib/kube/finalizers.ts';
import type { Claim, PersistentVolume, Pod } from '../../../lib/kube/objects.ts';
import { persistentVolumes, pods } from '../../../lib/kube/resources.ts';
import type { SecretRef } from '../../../lib/kube/secrets.ts';
import { isRunning } from '../../../lib/ledger/entry.ts';
import { listNames } from '../../../lib/list-names.ts';
import { type Backoff, DEFAULT_BACKOFF, inputBackoff } from '../../../lib/runtime/backoff.ts';
import { type LeasedScope, LeaseLostError } from '../../../lib/runtime/lease.ts';
import { keyOf } from '../../../lib/runtime/request.ts';
import { done, failedWith, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import { VOLUME_FINALIZER } from '../../../lib/volumes/identity.ts';
import { findAttachedNodes } from '../indexes.ts';
import { forgetDeleted } from '../records/store.ts';
import { deleteWith, deletionSecret, readLocationHints, readSecretIfPresent } from '../volume-calls.ts';
import { deletedBefore } from './decide.ts';
import { FAILED_DELETE, keepVolume } from './hold.ts';

interface User {
  name: string;
  createdAt: string;
  claims: string[];
}

function userOf(pod: Pod): User | undefined {
  const { name, creationTimestamp: createdAt = '' } = pod.metadata;
  const mayRun = pod.spec.nodeName && pod.status?.phase !== 'Succeeded' && pod.status?.phase !== 'Failed';
  const claims = mayRun ? claimsNamedBy(pod).map((claim) => claim.name) : [];
  return claims.length > 0 ? { name, createdAt, claims } : undefined;
}

/**
 * With `builtins: off`, a claim that is made and deleted while Stowage is down never has a protection finalizer, and so
 * goes from under its pods. Returns those pods. One that is older than `successor`, a new claim of the name, counts
 * too.
 */
async function findUnprotectedUsers(
  { kube, settings }: Scope,
  { spec: { claimRef } }: PersistentVolume,
  successor: Claim | undefined,
): Promise<string[]> {
  const { namespace, name = '', uid } = claimRef ?? {};
  if (settings.builtins || !namespace || successor?.metadata.uid === uid) return [];
  const since = successor?.metadata.creationTimestamp;
  return (await kube.listAs(pods, { namespace }, userOf))
    .filter(({ claims, createdAt }) => claims.includes(name) && (!since || createdAt < since))
    .map((user) => `${namespace}/${user.name}`);
}

/** Returns a result if the volume is in use: a retry for a pod, or `done` if attached, as a detach enqueues the PV. */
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

const allowingDeletion = (pv: PersistentVolume): MergePatch | undefined =>
  isMarkedToKeep(pv) || isHeldAsTwin(pv) ? { metadata: { annotations: DELETION_ALLOWED } } : undefined;

/** Removes the PV of a volume that has been deleted. */
async function removePv({ kube }: Scope, pv: PersistentVolume, others: PersistentVolume[]): Promise<void> {
  // The volume's other PVs are marked as deletable first, or they would keep the volume once this PV is gone.
  await Promise.all(others.map((other) => kube.update(persistentVolumes, other, allowingDeletion)));
  await kube.delete(persistentVolumes, pv);
  const terminating = await kube.get(persistentVolumes, pv.metadata);
  if (terminating) await kube.update(persistentVolumes, terminating, (it) => removingFinalizer(it, VOLUME_FINALIZER));
}

/** Returns a PV whose deletion is under way. `deletedBefore` can miss it if this PV's hold has just ended. */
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

async function afterFailure({ recorder }: Scope, error: unknown, backoff: Backoff | undefined): Promise<Result> {
  if (error instanceof LeaseLostError) throw error;
  if (isConflict(error)) return requeueAfter(0, 'the PV has changed');
  if (isDeferred(error)) return requeueAfter(error.retryAfter, error.details);
  await recorder.warning(FAILED_DELETE, errorMessage(error));
  return failedWith(error, backoff);
}

/** Deletes a Released PV's volume, and then the PV. If the volume must stay, the PV is bound to a placeholder claim. */
export async function deleteReleasedVolume(
  scope: LeasedScope<unknown>,
  pv: PersistentVolume,
  driver: { name: string; settings: DriverSettings },
): Promise<Result> {
  const { kube, lease } = scope;
  const { backoff } = driver.settings;
  let others: PersistentVolume[] | undefined;
  let called = false;
  try {
    // The call is prepared first, so that the volume's users are read as late as possible. An error in that is thrown
    // only after the read, so that a volume is held whether or not its driver answers.
    const preparing = prepareCall(scope, pv, driver.name);
    await preparing.catch(() => {});
    const users = await readReasonToKeep(scope, pv, scope.request.views);
    if (users.keep) return await keepVolume(scope, pv, users.keep);
    const { backend, attach, secret, secrets } = await preparing;
    const obstacle = await findObstacle(scope, pv, users, attach);
    if (obstacle) return obstacle;
    others = users.others;
    const first = deletedBefore(pv, others, scope.settings) ?? (await findLeased(scope, others));
    if (first) {
      // No watch event wakes `first` if it was waiting for this PV.
      await scope.enqueue([keyOf(persistentVolumes, first)]);
      return requeueAfter(backoff, `the PV ${first.metadata.name} names the same volume, and is deleted first`);
    }
    // This read is the last thing before the call, so that a user's change to Retain has the least time to be missed.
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
    return afterFailure(scope, error, called ? undefined : inputBackoff(backoff));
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
