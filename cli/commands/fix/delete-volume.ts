import { DeleteVolumeCommand, DescribeVolumesCommand, type EC2Client, type Volume } from '@aws-sdk/client-ec2';
import { loadPvSaveCommands } from '../../../functions/pv-save/api.ts';
import { errorMessage } from '../../../lib/errors.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { isConflict } from '../../../lib/kube/errors.ts';
import { removingFinalizer } from '../../../lib/kube/finalizers.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import { clusterUid } from '../../../lib/ledger/binding.ts';
import { listNames } from '../../../lib/list-names.ts';
import { VOLUME_FINALIZER } from '../../../lib/volumes/identity.ts';
import type { DeletedPv, DeleteVolume } from '../audit/remedy.ts';
import { awaitSnapshot, beginSnapshot, lastSnapshotFor } from './last-snapshot.ts';
import { LAST_SNAPSHOT, unmatchableClaimRef } from './marks.ts';
import { type FixScope, type Job, Refusal, readUntil } from './scope.ts';

export const planDeleteVolume = ({ volumeId, pv, lastSnapshot }: DeleteVolume): string[] => [
  ...(lastSnapshot
    ? []
    : [`Take a snapshot of ${volumeId}, which stays until you delete it`, `Check again, and delete ${volumeId}`]),
  ...(pv ? [`Delete the PV ${pv.name}`] : []),
];

async function readDetached(ec2: EC2Client, id: string): Promise<Volume> {
  const Filters = [{ Name: 'volume-id', Values: [id] }];
  const { Volumes: [volume] = [] } = await ec2.send(new DescribeVolumesCommand({ Filters }));
  if (volume?.State !== 'available') throw new Refusal(`${id} is now ${volume?.State ?? 'gone'}`);
  return volume;
}

/** Finds a missing permission before a snapshot is taken for nothing. */
async function tryDeleting({ kube }: FixScope, ec2: EC2Client, VolumeId: string, pv?: PersistentVolume): Promise<void> {
  await ec2.send(new DeleteVolumeCommand({ VolumeId, DryRun: true })).catch((error: Error) => {
    if (error.name !== 'DryRunOperation') throw error;
  });
  if (pv) await kube.delete(persistentVolumes, pv, { dryRun: true });
}

async function readUnbound(kube: Kube, known: DeletedPv): Promise<PersistentVolume> {
  const pv = await kube.get(persistentVolumes, known);
  if (!pv) throw new Refusal(`The PV ${known.name} has just been deleted`);
  if (pv.spec.claimRef?.uid !== known.claim?.uid || pv.spec.claimRef?.name !== known.claim?.name)
    throw new Refusal(`The PV ${known.name} has just been given to another claim`);
  return pv;
}

/**
 * Makes a withdrawn PV Available again. Its reclaim policy is restored last, since a Released PV under Delete would
 * lose its volume.
 */
async function putBack({ kube, clock }: FixScope, withdrawn: PersistentVolume, policy?: string): Promise<void> {
  await kube.update(persistentVolumes, withdrawn, ({ metadata, spec }) =>
    spec.claimRef?.uid === metadata.uid ? { spec: { claimRef: null } } : undefined,
  );
  const read = (): Promise<PersistentVolume | undefined> => kube.get(persistentVolumes, withdrawn.metadata);
  const freed = await readUntil(clock, read, (pv) => pv?.status?.phase !== 'Released');
  if (!freed) return;
  await kube.update(persistentVolumes, freed, ({ status }) =>
    status?.phase === 'Available' || status?.phase === 'Bound'
      ? { metadata: { annotations: { [LAST_SNAPSHOT]: null } }, spec: { persistentVolumeReclaimPolicy: policy } }
      : undefined,
  );
}

/**
 * Withdraws the PV from the binder, and then deletes its volume. The write conflicts if the binder has just bound the
 * PV. The PV outlives its volume, so that an audit finds what an interrupted run leaves.
 */
async function withdrawAndDelete(
  scope: FixScope,
  known: DeletedPv,
  snapshot: string,
  remove: () => Promise<void>,
): Promise<void> {
  const { kube } = scope;
  const before = await readUnbound(kube, known);
  const { claimRef, persistentVolumeReclaimPolicy } = before.spec;
  const withdrawn = await kube.patch(persistentVolumes, before, {
    metadata: { annotations: { [LAST_SNAPSHOT]: snapshot } },
    spec: claimRef ? {} : { claimRef: unmatchableClaimRef(before), persistentVolumeReclaimPolicy: 'Retain' },
  });
  await remove().catch(async (error: unknown) => {
    if (error instanceof Refusal && !claimRef) await putBack(scope, withdrawn, persistentVolumeReclaimPolicy);
    throw error;
  });
}

/** The provisioner's finalizer waits for a volume that is already gone. */
async function deletePv({ kube, clock }: FixScope, known: DeletedPv): Promise<void> {
  const read = (): Promise<PersistentVolume | undefined> => kube.get(persistentVolumes, known);
  const pv = await read();
  if (!pv) return;
  await kube.delete(persistentVolumes, pv);
  await kube.update(persistentVolumes, pv, (live) => removingFinalizer(live, VOLUME_FINALIZER));
  const left = await readUntil(clock, read, (live) => !live);
  if (!left) return;
  const finalizers = listNames(left.metadata.finalizers ?? []);
  throw new Error(`Its volume is deleted, but the PV is Terminating, held by ${finalizers}`);
}

async function snapshotAndDelete(scope: FixScope, { volumeId, pv }: DeleteVolume, job: Job): Promise<string> {
  const { kube, clock, context } = scope;
  const ec2 = scope.ec2();
  const volume = await readDetached(ec2, volumeId);
  await tryDeleting(scope, ec2, volumeId, pv && (await readUnbound(kube, pv)));
  const claim = pv?.claim?.uid === pv?.uid ? undefined : pv?.claim;
  const whose = { finding: job.name, context, claim, clusterUid: await clusterUid(kube) };
  const snapshot = await beginSnapshot(ec2, clock, volume, whose);
  const remove = async (): Promise<void> => {
    await ec2.send(new DeleteVolumeCommand({ VolumeId: volumeId })).catch((error: Error) => {
      if (error.name === 'VolumeInUse') throw new Refusal(`${volumeId} has just been attached`);
      if (error.name !== 'InvalidVolume.NotFound') throw error;
    });
  };
  try {
    // A volume that is attached meanwhile may get data that the snapshot lacks.
    await awaitSnapshot(ec2, clock, snapshot, async (progress) => {
      await readDetached(ec2, volumeId);
      job.progress(`The snapshot ${snapshot} is at ${progress}`);
    });
    await job.checkAgain();
    // A record that outlived its volume could give a claim a PV that leads nowhere.
    if (!pv && scope.installation) await (await loadPvSaveCommands()).forgetVolume(scope.installation, volumeId);
    await (pv ? withdrawAndDelete(scope, pv, snapshot, remove) : remove());
  } catch (error) {
    const why = isConflict(error) ? 'Someone has just changed its PV' : errorMessage(error);
    const Kind = error instanceof Refusal || isConflict(error) ? Refusal : Error;
    throw new Kind(`${why}. The snapshot ${snapshot} had been begun, and stays`, { cause: error });
  }
  return snapshot;
}

export async function deleteVolume(scope: FixScope, remedy: DeleteVolume, job: Job): Promise<string> {
  const snapshot = await (remedy.lastSnapshot
    ? lastSnapshotFor(scope.ec2(), job.name)
    : snapshotAndDelete(scope, remedy, job));
  if (!snapshot)
    throw new Refusal(`EC2 shows neither ${remedy.volumeId} nor its last snapshot. Check the account and --region`);
  if (remedy.pv) await deletePv(scope, remedy.pv);
  return `${remedy.volumeId} is deleted. Its data is in the snapshot ${snapshot}`;
}
