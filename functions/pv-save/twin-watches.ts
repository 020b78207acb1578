import { KEEP_VOLUME, keptFor } from '../../lib/hold/keep-mark.ts';
import { VOLUMES_BY_HANDLE } from '../../lib/hold/twins.ts';
import { persistentVolumes } from '../../lib/kube/resources.ts';
import type { ObjectKey } from '../../lib/runtime/request.ts';
import { defineWatch, indexWatch, type Store, viewOf, type Watch } from '../../lib/runtime/watch.ts';
import { RETAINED_BY_HANDLE } from './indexes.ts';

type TwinsByUid = Map<string, Map<string, ObjectKey>>;

/**
 * Twins are PVs with the same volume. For each PV under Delete, this holds the twins under Retain that the bridge has
 * seen, until the PV's annotation names them. The queue keeps no order, so every request for the PV carries them, even
 * once they are gone.
 */
const unmarkedTwins = new WeakMap<Store, TwinsByUid>();

const isUnderDelete = (store: Store, { name }: ObjectKey): boolean => !store.find(retainedByHandle, '', name);

/** Remembers the present twins of `pv`, and returns whether it has any. */
function noteTwins(store: Store, pv: ObjectKey, volume: string): boolean {
  const twins = isUnderDelete(store, pv) ? [...store.indexed(retainedByHandle, volume)] : [];
  if (twins.length === 0) return false;
  const byUid: TwinsByUid = unmarkedTwins.get(store) ?? new Map();
  const noted = twins.map((twin) => [twin.name, twin] as const);
  unmarkedTwins.set(store, byUid.set(pv.uid, new Map([...(byUid.get(pv.uid) ?? []), ...noted])));
  return true;
}

/** Forgets the twins that a PV's annotation names, and all of them once a user or a purge has allowed the deletion. */
export const keepMarks: Watch<{ keep: string; twins: string[] }> = defineWatch({
  resource: persistentVolumes,
  project(pv) {
    const keep = pv.metadata.annotations?.[KEEP_VOLUME];
    return keep === undefined ? undefined : { keep, twins: keptFor(pv) };
  },
  enqueue({ key, before, after }, store) {
    const byUid = unmarkedTwins.get(store);
    for (const name of [...(before?.twins ?? []), ...(after?.twins ?? [])]) byUid?.get(key.uid)?.delete(name);
    if (!after?.twins.length) byUid?.delete(key.uid);
    return [];
  },
  sweep: 'never',
});

/** Enqueues the PVs under Delete that have come to share their volume with one under Retain. */
export const retainedByHandle: Watch<string[]> = indexWatch(RETAINED_BY_HANDLE, ({ before, after }, store) => {
  const [volume = ''] = after ?? before ?? [];
  // The index also has the PVs of the directories within a volume, whose deletion would not destroy it.
  const isItsOwn = ({ name }: ObjectKey): boolean => store.find(volumesByHandle, '', name)?.projection[0] === volume;
  return [...store.indexed(volumesByHandle, volume)].filter((key) => isItsOwn(key) && noteTwins(store, key, volume));
});

export const volumesByHandle: Watch<string[]> = {
  ...indexWatch(VOLUMES_BY_HANDLE, ({ key, after: [volume] = [] }, store) => {
    if (!volume) unmarkedTwins.get(store)?.delete(key.uid);
    return volume && noteTwins(store, key, volume) ? [key] : [];
  }),
  views({ key, projection: [volume = ''] }, store) {
    const twins = isUnderDelete(store, key) ? unmarkedTwins.get(store)?.get(key.uid) : undefined;
    const about = { index: RETAINED_BY_HANDLE.name, key: volume };
    return twins?.size ? viewOf(store, retainedByHandle, about, twins.values()) : [];
  },
};
