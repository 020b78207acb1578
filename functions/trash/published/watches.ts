import {
  EXPIRES_AS_WRITTEN,
  HELD_FROM,
  isHeld,
  isRetained,
  TRASH_NAMESPACE,
  TRASHED_FROM,
  trashedBy,
} from '../../../lib/hold/names.ts';
import { isHoldEnded } from '../../../lib/hold/placeholder.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { isTerminating, type KubeObject } from '../../../lib/kube/objects.ts';
import { claims, namespaces, persistentVolumes } from '../../../lib/kube/resources.ts';
import type { Request } from '../../../lib/runtime/request.ts';
import { parseViewName, viewName } from '../../../lib/runtime/view.ts';
import { defineWatch, type ListComparison, type Store, type Watch } from '../../../lib/runtime/watch.ts';
import { tryHoldOf } from '../hold/observe.ts';
import { publishRequest } from '../requests.ts';
import { expiryText, type TrashedVolume, trashedVolumes } from './trashed-volume.ts';

/** The fields of a volume in the trash that can change. They can be read from its PV and from its TrashedVolume. */
interface Summary {
  namespace: string;
  /** The deleted claim's UID, and the expiry. */
  hold: string;
  size?: string;
  retained: boolean;
}

const holdText = (claimUid: string, expiresAt = ''): string => `${claimUid} ${expiresAt}`;

const summarize = ({ metadata: { namespace = '' }, status }: TrashedVolume): Summary => ({
  namespace,
  hold: holdText(status.claim.metadata.uid, status.expiresAt),
  size: status.volume.capacity?.storage,
  retained: isRetained({ spec: status.volume }),
});

/** False in the sweep, whose store is empty, and while either kind is being listed or is not installed. */
const canCompare = (store: Store): boolean => [volumes, published].every((watch) => store.resourceVersion(watch));

function agree(store: Store, namespace: string, name: string): boolean {
  const volume = store.find(volumes, '', name)?.projection;
  const wanted = volume?.namespace === namespace ? volume : undefined;
  return JSON.stringify(wanted) === JSON.stringify(store.find(published, namespace, name)?.projection);
}

const volumes: Watch<Summary> = defineWatch({
  resource: persistentVolumes,
  project(pv): Summary | undefined {
    const { annotations = {} } = pv.metadata;
    const [claimUid, { namespace }] = [trashedBy(pv), parseViewName(annotations[HELD_FROM] ?? '')];
    if (!isHeld(pv) || claimUid === undefined || !namespace) return undefined;
    const hold = holdText(claimUid, annotations[EXPIRES_AS_WRITTEN]);
    return { namespace, hold, size: pv.spec.capacity?.storage, retained: isRetained(pv) };
  },
  enqueue({ key: { name }, before, after }, store) {
    // `compareWithHolds` reads no PVs, so a listed PV under Retain is enqueued here.
    const isDue = (namespace: string): boolean =>
      canCompare(store) ? !agree(store, namespace, name) : Boolean(before ?? after?.retained);
    const affected = new Set([before, after].flatMap((shown) => shown?.namespace ?? []));
    return [...affected].filter(isDue).map((namespace) => publishRequest({ namespace, name }));
  },
});

function readHold(placeholder: KubeObject): { key: string; hold: string; namespaceUid?: string } | undefined {
  const hold = tryHoldOf(placeholder);
  if (!hold || isHoldEnded(placeholder)) return undefined;
  const { namespace, uid } = hold.claim.metadata;
  const key = viewName({ namespace, name: placeholder.metadata.name });
  return { key, hold: holdText(uid, expiryText(hold)), namespaceUid: hold.namespaceUid };
}

const uidIfLive = (namespace: KubeObject): string | undefined =>
  isTerminating(namespace) ? undefined : namespace.metadata.uid;

/** The sweep's check for lost requests. From a few lists it finds the TrashedVolumes that may be wrong. */
async function compareWithHolds(kube: Kube): Promise<ListComparison<TrashedVolume>> {
  const shown = new Map<string, Summary>();
  let isInstalled = false;
  return {
    add({ items, resourceVersion }) {
      isInstalled ||= resourceVersion !== '';
      for (const item of items) shown.set(viewName(item.metadata), summarize(item));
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

const published: Watch<Summary> = defineWatch({
  resource: trashedVolumes,
  project: summarize,
  enqueue: ({ key }, store) =>
    canCompare(store) && !agree(store, key.namespace, key.name) ? [publishRequest(key)] : [],
  compareList: ({ kube }) => compareWithHolds(kube),
});

export const publishingWatches: Watch[] = [volumes, published];
