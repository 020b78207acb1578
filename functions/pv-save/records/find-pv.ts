import { SAVED_PV, TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { findVolumes, VOLUMES_BY_HANDLE } from '../../../lib/hold/twins.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { findView, type View } from '../../../lib/runtime/view.ts';
import { volumeKeyOf } from '../../../lib/volumes/identity.ts';
import type { Reader } from '../look-ups.ts';
import { type VolumeRecord, volumeKeyIn } from './record.ts';

/** Returns a PV of any name that has the recorded volume, or `being-rewritten` for a held PV that is about to be back. */
export async function findPv(
  reader: Reader,
  record: VolumeRecord,
  views?: View[],
): Promise<PersistentVolume | 'being-rewritten' | undefined> {
  const { kube } = reader;
  const key = volumeKeyIn(record);
  const { name } = record.pv.metadata;
  const firstOf = async (names: string[]): Promise<PersistentVolume | undefined> => {
    const pvs = await Promise.all(names.map((each) => kube.get(persistentVolumes, { name: each })));
    return pvs.find((pv) => pv && volumeKeyOf(pv) === key);
  };
  const found =
    (await firstOf([name])) ??
    (await firstOf(await findVolumes(reader, key, findView(views, VOLUMES_BY_HANDLE.name, key))));
  if (found) return found;
  const placeholder = await kube.get(claims, { namespace: TRASH_NAMESPACE, name });
  // The annotation goes only once the PV is back, so the PV is read again after it.
  return placeholder?.metadata.annotations?.[SAVED_PV] ? 'being-rewritten' : firstOf([name]);
}
