import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import { volumeKey, volumeKeyOf } from '../../../lib/volumes/identity.ts';
import type { Saving } from '../provision/state.ts';
import { contentOf, idOf, recordOf, type VolumeRecord } from './record.ts';
import { recordIdOf, recordRequest } from './request.ts';
import { VolumeRecords } from './store.ts';

const idOfPv = (pv: PersistentVolume): string => recordIdOf(volumeKeyOf(pv) ?? '');

const recordOfDraft = ({ clusterUid }: Cluster, { pv, absentAt }: Saving): VolumeRecord => ({
  ...recordOf(pv as PersistentVolume, clusterUid),
  resourceVersion: absentAt,
});

/** Call before the claim's entry forgets the volume. `saved` is its PV, if that has been read. */
export async function rememberSaved(scope: Cluster, state: Saving, saved: PersistentVolume | undefined): Promise<void> {
  const draft = recordOfDraft(scope, state);
  const pv = saved ?? (await scope.kube.get(persistentVolumes, state.pv.metadata));
  const records = new VolumeRecords(scope);
  // The PV that has the volume may be another claim's, and a record of that is worth more than the draft.
  if (pv && idOfPv(pv) === idOf(draft)) await records.overwrite(recordOf(pv, scope.clusterUid));
  else await records.replace(undefined, draft);
}

/** For a PV that was removed before the claim's entry had seen it. Its history then tells whether a user kept the volume. */
export async function rememberRemoved(scope: Scope, state: Saving): Promise<void> {
  const record = recordOfDraft(scope, state);
  await new VolumeRecords(scope).replace(undefined, record);
  await scope.enqueue([recordRequest(idOf(record), state.pv.metadata.name)]);
}

/** Whether a volume has had a PV, and has been neither deleted nor kept since. */
export async function isRemembered(scope: Cluster, driver: string, handle: string): Promise<boolean> {
  return (await new VolumeRecords(scope).get(recordIdOf(volumeKey(driver, handle)))) !== undefined;
}

/** Call before a PV loses its finalizer. Under Retain it can go at any time afterwards, and the record must know why. */
export async function rememberIfRetained(scope: Cluster, pv: PersistentVolume): Promise<void> {
  if (pv.spec.persistentVolumeReclaimPolicy === 'Delete') return;
  const records = new VolumeRecords(scope);
  const record = await records.get(idOfPv(pv));
  const current = recordOf(pv, scope.clusterUid, record);
  if (record?.pv.metadata.name !== pv.metadata.name || contentOf(record) === contentOf(current)) return;
  await records.replace(record, current);
}

/** Call once the volume is deleted, and before its PV goes. */
export const forgetDeleted = (scope: Cluster, pv: PersistentVolume): Promise<void> =>
  new VolumeRecords(scope).erase(idOfPv(pv));
