import { VOLUMES_BY_HANDLE } from '../../lib/hold/twins.ts';
import type { ObjectKey } from '../../lib/runtime/request.ts';
import { indexView, indexWatch, type Store, type Watch } from '../../lib/runtime/watch.ts';
import { RETAINED_BY_HANDLE } from './indexes.ts';

const hasRetainedPv = (store: Store, volume: string): boolean =>
  !Iterator.from(store.indexed(retainedByHandle, volume)).next().done;

const isUnderDelete = (store: Store, { name }: ObjectKey): boolean => !store.find(retainedByHandle, '', name);

/** Enqueues the PVs under Delete that have come to share their volume with one under Retain. */
export const retainedByHandle: Watch<string[]> = indexWatch(RETAINED_BY_HANDLE, ({ before, after }, store) => {
  const [volume = ''] = after ?? before ?? [];
  const sharing = hasRetainedPv(store, volume) ? [...store.indexed(volumesByHandle, volume)] : [];
  // The index also has the PVs of the directories within a volume, whose deletion would not destroy it.
  const isItsOwn = ({ name }: ObjectKey): boolean => store.find(volumesByHandle, '', name)?.projection[0] === volume;
  return sharing.filter((key) => isItsOwn(key) && isUnderDelete(store, key));
});

export const volumesByHandle: Watch<string[]> = {
  ...indexWatch(VOLUMES_BY_HANDLE, ({ key, after: [volume] = [] }, store) =>
    volume && isUnderDelete(store, key) && hasRetainedPv(store, volume) ? [key] : [],
  ),
  views: ({ key, projection: [volume = ''] }, store) =>
    isUnderDelete(store, key) && hasRetainedPv(store, volume) ? indexView(store, retainedByHandle, volume) : [],
};
