import { provisionerOf } from '../../../lib/backends/ownership.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import { defineWatch, indexView, type Watch } from '../../../lib/runtime/watch.ts';
import { volumeKeyOf } from '../../../lib/volumes/identity.ts';
import { loadRecordSweep } from '../sweep-parts.ts';
import { lastStateOf } from './fate.ts';
import { recordIdOf, recordRequest } from './request.ts';

/**
 * Tells a volume's record of a new reclaim policy or size, and of the state in which a PV went. List it before `volumesByHandle`,
 * which then still has the volume of a PV that has just been deleted.
 */
export const recordWatch = (volumesByHandle: Watch<string[]>): Watch =>
  defineWatch({
    resource: persistentVolumes,
    project: (pv, { drivers }) =>
      drivers.has(provisionerOf(pv) ?? '') && volumeKeyOf(pv)
        ? { state: lastStateOf(pv), size: pv.spec.capacity?.storage }
        : undefined,
    enqueue({ key, before, after, deleted }, store) {
      const [volume] = store.find(volumesByHandle, '', key.name)?.projection ?? [];
      if (!before || !volume) return [];
      const request = recordRequest(recordIdOf(volume), key.name);
      if (deleted) {
        const views = indexView(store, volumesByHandle, volume);
        return [{ ...request, deleted, views, lastSeen: { ...before.state, uid: key.uid } }];
      }
      return after && (after.state.retained !== before.state.retained || after.size !== before.size) ? [request] : [];
    },
    compareList: async (cluster) => (await loadRecordSweep()).compareRecords(cluster),
  });
