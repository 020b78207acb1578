import {
  EXPIRES_AS_WRITTEN,
  HELD_FROM,
  isHeld,
  isRetained,
  TRASH_NAMESPACE,
  TRASHED_FROM,
  trashedBy,
} from '../../../lib/hold/names.ts';
import { holdOf, isHoldEnded } from '../../../lib/hold/placeholder.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { isTerminating, type KubeObject } from '../../../lib/kube/objects.ts';
import { claims, namespaces, persistentVolumes } from '../../../lib/kube/resources.ts';
import type { Request } from '../../../lib/runtime/request.ts';
import { parseViewName, viewName } from '../../../lib/runtime/view.ts';
import { defineWatch, type ListComparison, type Store, type Watch } from '../../../lib/runtime/watch.ts';
import { publishRequest } from '../requests.ts';
import { expiryText, type TrashedVolume, trashedVolumes } from './trashed-volume.ts';

/** What can change about a volume in the trash. Its PV tells all of this, and so does its TrashedVolume. */
interface Shown {
  namespace: string;
  /** The deleted claim, and the expiry. */
  hold: string;
  size?: string;
  retained: boolean;
}

const holdText = (claimUid: string, expiresAt = ''): string => `${claimUid} ${expiresAt}`;

const shownBy = ({ metadata: { namespace = '' }, status }: TrashedVolume): Shown => ({
  namespace,
  hold: holdText(status.claim.metadata.uid, status.expiresAt),
  size: status.volume.capacity?.storage,
  retained: isRetained({ spec: status.volume }),
});

/** The store is empty in the sweep, and has no version for a kind that is being listed or is not installed. */
const canCompare = (store: Store): boolean => [volumes, published].every((watch) => store.resourceVersion(watch));

function agree(store: Store, namespace: string, name: string): boolean {
  const volume = store.find(volumes, '', name)?.projection;
  const wanted = volume?.namespace === namespace ? volume : undefined;
  return JSON.stringify(wanted) === JSON.stringify(store.find(published, namespace, name)?.projection);
}

const volumes: Watch<Shown> = defineWatch({
  resource: persistentVolumes,
  project(pv): Shown | undefined {
    const { annotations = {} } = pv.metadata;
    const [claimUid, { namespace }] = [trashedBy(pv), parseViewName(annotations[HELD_FROM] ?? '')];
    if (!isHeld(pv) || claimUid === undefined || !namespace) return undefined;
    const hold = holdText(claimUid, annotations[EXPIRES_AS_WRITTEN]);
    return { namespace, hold, size: pv.spec.capacity?.storage, retained: isRetained(pv) };
  },
  enqueue({ key: { name }, before, after }, store) {
    // `compareWithHolds` cannot see a reclaim policy.
    const isDue = (namespace: string): boolean =>
      canCompare(store) ? !agree(store, namespace, name) : Boolean(before ?? after?.retained);
    const homes = new Set([before, after].flatMap((shown) => shown?.namespace ?? []));
    return [...homes].filter(isDue).map((namespace) => publishRequest({ namespace, name }));
  },
});

/** A damaged placeholder is reported where it is tended. */
function readHold(placeholder: KubeObject): { key: string; hold: string; namespaceUid?: string } | undefined {
  try {
    const hold = holdOf(placeholder);
    const { namespace, uid } = hold.claim.metadata;
    const key = viewName({ namespace, name: placeholder.metadata.name });
    const { namespaceUid } = hold;
    return isHoldEnded(placeholder, undefined)
      ? undefined
      : { key, hold: holdText(uid, expiryText(hold)), namespaceUid };
  } catch {
    return undefined;
  }
}

const uidIfLive = (namespace: KubeObject): string | undefined =>
  isTerminating(namespace) ? undefined : namespace.metadata.uid;

/** Makes up for lost requests with a few lists, so that a volume which is shown rightly costs the sweep no request. */
async function compareWithHolds(kube: Kube): Promise<ListComparison<TrashedVolume>> {
  const shown = new Map<string, Shown>();
  let isInstalled = false;
  return {
    add({ items, resourceVersion }) {
      isInstalled ||= resourceVersion !== '';
      for (const item of items) shown.set(viewName(item.metadata), shownBy(item));
    },
    async end(): Promise<Request[]> {
      if (!isInstalled) return [];
      const inTrash = { namespace: TRASH_NAMESPACE, labelSelector: TRASHED_FROM, metadataOnly: true };
      const holds = await kube.listAs(claims, inTrash, readHold);
      const live = new Set(holds.length > 0 ? await kube.listAs(namespaces, { metadataOnly: true }, uidIfLive) : []);
      const wanted = new Map(
        holds.filter(({ namespaceUid = '' }) => live.has(namespaceUid)).map(({ key, hold }) => [key, hold]),
      );
      return [...new Set([...wanted.keys(), ...shown.keys()])]
        .filter((key) => shown.get(key)?.hold !== wanted.get(key) || shown.get(key)?.retained)
        .map((key) => publishRequest(parseViewName(key)));
    },
  };
}

const published: Watch<Shown> = defineWatch({
  resource: trashedVolumes,
  project: shownBy,
  enqueue: ({ key }, store) =>
    canCompare(store) && !agree(store, key.namespace, key.name) ? [publishRequest(key)] : [],
  compareList: ({ kube }) => compareWithHolds(kube),
});

export const publishingWatches: Watch[] = [volumes, published];
