import { isRetained } from '../../lib/hold/names.ts';
import type { PersistentVolume, VolumeAttachment } from '../../lib/kube/objects.ts';
import { persistentVolumes, volumeAttachments } from '../../lib/kube/resources.ts';
import type { Index } from '../../lib/runtime/view.ts';
import { volumeKey, volumeKeyOf, volumeKeysNeededBy } from '../../lib/volumes/identity.ts';

/** The name of the view that shows whether a PV of some name exists. */
export const VOLUMES_BY_NAME = 'pv-by-name';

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
