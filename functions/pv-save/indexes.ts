import { isRetained } from '../../lib/hold/names.ts';
import type { PersistentVolume, VolumeAttachment } from '../../lib/kube/objects.ts';
import { persistentVolumes, volumeAttachments } from '../../lib/kube/resources.ts';
import { LookUp } from '../../lib/runtime/look-up.ts';
import type { Cluster } from '../../lib/runtime/ports.ts';
import { findView, type Index, type View } from '../../lib/runtime/view.ts';
import { volumeKey, volumeKeyOf, volumeKeysNeededBy } from '../../lib/volumes/identity.ts';

/** The name of the view that shows whether a PV of some name exists. */
export const VOLUMES_BY_NAME = 'pv-by-name';

/** The name of the view that has one node for each of a driver's topology segments. */
export const NODES_BY_SEGMENT = 'node-per-segment';

/** Whether `pv` leads to the volume `handle` of a CSI driver. */
export const namesVolume = (pv: PersistentVolume, driver: string, handle: string): boolean =>
  volumeKeyOf(pv) === volumeKey(driver, handle);

/** Gives the names of those of a volume's PVs whose reclaim policy keeps it. */
export const RETAINED_BY_HANDLE: Index<PersistentVolume> = {
  name: 'retained-pv-by-handle',
  resource: persistentVolumes,
  keys: (pv) => (isRetained(pv) ? volumeKeysNeededBy(pv) : []),
  describe: ({ metadata }) => metadata.name,
};

/** Gives the nodes that a PV is attached to. */
export const ATTACHMENTS_BY_VOLUME: Index<VolumeAttachment> = {
  name: 'attachments-by-pv',
  resource: volumeAttachments,
  keys: ({ spec }) => [spec.source.persistentVolumeName ?? []].flat(),
  describe: ({ spec }) => spec.nodeName,
};

export type Reader = Pick<Cluster, 'kube' | 'clock' | 'log' | 'memo'>;

const attachments = new LookUp(ATTACHMENTS_BY_VOLUME);

/** Returns the nodes that any of `pvs` is attached to. */
export async function findAttachedNodes(reader: Reader, pvs: PersistentVolume[], views?: View[]): Promise<string[]> {
  const found = pvs.map(({ metadata: { name } }) =>
    attachments.all(reader, name, findView(views, ATTACHMENTS_BY_VOLUME.name, name)),
  );
  return (await Promise.all(found)).flat();
}
