import { inputBackoff } from '../../lib/backoff.ts';
import { SECOND } from '../../lib/clock.ts';
import { errorMessage } from '../../lib/errors.ts';
import { ignoreNotFound } from '../../lib/kube/errors.ts';
import { listNames, recordEvent, warning } from '../../lib/kube/events.ts';
import { addingFinalizer, removingFinalizer } from '../../lib/kube/finalizers.ts';
import type { PersistentVolume } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes, volumeAttachments } from '../../lib/kube/resources.ts';
import { dueAt, type Entry } from '../../lib/ledger/entries.ts';
import { attempt, settled, unsettled, type Verdict } from '../../lib/loop/attempt.ts';
import type { Context } from '../../lib/loop/context.ts';
import type { Lease } from '../../lib/loop/lease.ts';
import { keyOf, type ObjectKey } from '../../lib/loop/message.ts';
import { done, type Outcome, wait } from '../../lib/loop/outcome.ts';
import { provisionerOf } from '../../lib/volumes/ownership.ts';
import { deletionSecret, readDeletionSecret } from './deletion-secret.ts';
import { dropIdle } from './idle.ts';
import { VOLUME_FINALIZER } from './names.ts';
import { reclaimStep } from './reclaim-step.ts';
import type { ProvisionState } from './state.ts';

const UNCLAIMED =
  'Deletion waits, because the PV has no claim to be released from. ' +
  'Set its reclaim policy to Retain to remove the PV and keep the volume';

function complain(context: Context, pv: PersistentVolume, message: string): Promise<void> {
  return recordEvent(context, persistentVolumes, pv.metadata, warning('VolumeFailedDelete', message));
}

async function deleteVolume(context: Context, lease: Lease<unknown>, key: ObjectKey, driver: string): Promise<Verdict> {
  const { kube, settings } = context;
  const pv = await kube.get(persistentVolumes, key);
  if (!pv?.spec.csi || reclaimStep(pv, settings) !== 'delete') return settled;
  let called = false;
  try {
    const { namespace, name = '', uid } = pv.spec.claimRef ?? {};
    const claim = uid ? await kube.get(claims, { namespace, name, uid }) : undefined;
    // A claim that was bound to another PV meanwhile releases this one, and lives on.
    if (claim && (claim.spec.volumeName || key.name) === key.name) throw new Error(`its claim ${name} still exists`);
    const backend = await context.backend(driver);
    const secret = await deletionSecret(kube, pv);
    const [secrets] = await Promise.all([readDeletionSecret(context, secret), backend.capabilities(lease.deadline())]);
    called = true;
    await backend.delete(pv.spec.csi.volumeHandle, { secrets, deadline: lease.deadline() });
  } catch (error) {
    await complain(context, pv, errorMessage(error));
    const driverSettings = settings.drivers.get(driver);
    return unsettled(errorMessage(error), called ? undefined : driverSettings && inputBackoff(driverSettings.backoff));
  }
  await kube.delete(persistentVolumes, pv);
  const terminating = await kube.get(persistentVolumes, key);
  if (terminating)
    await kube.update(persistentVolumes, terminating, (current) => removingFinalizer(current, VOLUME_FINALIZER));
  return settled;
}

async function attachedTo(context: Context, pv: PersistentVolume, driver: string, timeout: number): Promise<string[]> {
  const attachments = (await context.kube.list(volumeAttachments)).filter(
    ({ spec }) => spec.source.persistentVolumeName === pv.metadata.name,
  );
  if (attachments.length === 0) return [];
  const { attach } = await (await context.backend(driver)).capabilities(context.clock.now() + timeout);
  return attach ? attachments.map(({ spec }) => spec.nodeName) : [];
}

async function deleteWhenFree(context: Context, pv: PersistentVolume, entry: Entry | undefined): Promise<Outcome> {
  const driver = provisionerOf(pv) ?? '';
  const settings = context.settings.drivers.get(driver);
  if (!settings) return done;
  const { timeout, backoff } = settings;

  // An entry that does not know of this PV yet would save it again after it is gone.
  const saving = await context.entries.get<ProvisionState>('pv-save', pv.spec.claimRef?.uid ?? '');
  if (saving?.state?.phase === 'saving' && saving.state.handle === pv.spec.csi?.volumeHandle) {
    const due = saving.leasedUntil ? 0 : dueAt(saving) - context.clock.now();
    return wait(Math.max(SECOND, due), 'its provisioning has not settled');
  }
  const nodes = await attachedTo(context, pv, driver, timeout);
  if (nodes.length > 0) {
    await complain(context, pv, `persistentvolume ${pv.metadata.name} is still attached to node ${listNames(nodes)}`);
    return entry ? dropIdle(context, entry) : done;
  }
  const object = keyOf(persistentVolumes, pv);
  return attempt(context, { object, entry, fingerprint: 'delete', timeout, backoff }, (lease) =>
    deleteVolume(context, lease, object, driver),
  );
}

/** Honours a PV's reclaim policy. The PV's finalizer, not the ledger, remembers that its volume has to go. */
export async function reclaim(context: Context, key: ObjectKey): Promise<Outcome> {
  const { kube, entries, settings } = context;
  const [pv, entry] = await Promise.all([kube.get(persistentVolumes, key), entries.get('pv-save', key.uid)]);
  const step = pv && reclaimStep(pv, settings);
  if (pv && step === 'delete') return deleteWhenFree(context, pv, entry);
  if (pv && step === 'unclaimed') await complain(context, pv, UNCLAIMED);
  else if (pv && step) {
    const patch = (step === 'add-finalizer' ? addingFinalizer : removingFinalizer)(pv, VOLUME_FINALIZER);
    await kube.patch(persistentVolumes, pv, patch ?? {}).catch(ignoreNotFound);
  }
  return entry ? dropIdle(context, entry) : done;
}
