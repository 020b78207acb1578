import { resizerOf } from '../../lib/backends/ownership.ts';
import { attributesClasses, claims, persistentVolumes, pods } from '../../lib/kube/resources.ts';
import { defineWatch, type Watch } from '../../lib/runtime/watch.ts';
import { awaitsNode, preResizeCapacityOf, sizesOf, wantsExpansion } from './expansion.ts';
import { classesToRead, classStatusOf, wantsModification } from './modification.ts';
import { claimsInUseBy } from './observe.ts';
import { partialMessageOf, partialParametersOf } from './partial-parameters.ts';

interface RequestedChange {
  attributes?: string;
  bytes?: string;
  /** A larger request waits for the kubelet, and goes on when this changes. */
  awaitsNode: boolean;
  /** The claim is enqueued again when one of these classes is created. */
  classes: string[];
}

const claimsWithWork = defineWatch({
  resource: claims,
  project(claim, { drivers }): RequestedChange | undefined {
    if (drivers.size === 0) return undefined;
    const attributes = wantsModification(claim) ? classStatusOf(claim).spec : undefined;
    const bytes = wantsExpansion(claim) ? String(sizesOf(claim).requested) : undefined;
    if (attributes === undefined && !bytes) return undefined;
    return { attributes, bytes, awaitsNode: awaitsNode(claim), classes: classesToRead(claim) };
  },
  // A deleted claim may leave an entry behind.
  enqueue: ({ key, after, deleted }) => (after || deleted ? [key] : []),
});

const classArrives = defineWatch({
  resource: attributesClasses,
  project: ({ metadata }) => metadata.uid,
  enqueue: ({ key, after }, store) =>
    [...store.all(claimsWithWork)]
      .filter(({ projection }) => after && projection.classes.includes(key.name))
      .map((item) => item.key),
  sweep: 'never',
});

const podStopsUsingClaim = defineWatch({
  resource: pods,
  project(pod, { drivers }) {
    const names = drivers.size > 0 ? claimsInUseBy(pod) : [];
    return names.length > 0 ? names : undefined;
  },
  enqueue: ({ key, before = [], after = [] }, store) =>
    before
      .filter((name) => !after.includes(name))
      .map((name) => store.find(claimsWithWork, key.namespace, name))
      .flatMap((item) => (item?.projection.bytes ? [item.key] : [])),
  sweep: 'never',
});

/** The PVs with `PRE_RESIZE_CAPACITY`, each with the UID of its claim. */
const awaitingNode = defineWatch({
  resource: persistentVolumes,
  project: (pv, { drivers }) =>
    preResizeCapacityOf(pv) !== undefined && resizerOf(pv, drivers) ? pv.spec.claimRef?.uid : undefined,
});

/** Enqueues such a PV when the kubelet has finished, so that the annotation is removed. */
const nodeFinishes = defineWatch({
  resource: claims,
  project: (claim) => (awaitsNode(claim) ? claim.spec.volumeName : undefined),
  enqueue({ before, after }, store) {
    const volume = before && !after ? store.find(awaitingNode, '', before) : undefined;
    return volume ? [volume.key] : [];
  },
  sweep: 'never',
});

const partiallyModifiedClaims = defineWatch({
  resource: claims,
  project: (claim, { drivers }) => (drivers.size > 0 && partialMessageOf(claim) !== undefined) || undefined,
});

/** Enqueues a bound PV with `PARTIAL_PARAMETERS`, and once that is removed, a claim that still has the condition. */
const partiallyModifiedPvs = defineWatch({
  resource: persistentVolumes,
  project(pv, { drivers }) {
    const [keys, { namespace = '', name = '', uid } = {}] = [Object.keys(partialParametersOf(pv)), pv.spec.claimRef];
    const isBound = uid && pv.status?.phase === 'Bound';
    return keys.length > 0 && isBound && resizerOf(pv, drivers) ? { keys, namespace, name, uid } : undefined;
  },
  enqueue({ key, before, after }, store) {
    if (after) return [key];
    const claim = before && store.find(partiallyModifiedClaims, before.namespace, before.name);
    return claim ? [claim.key] : [];
  },
});

export const watches: Watch[] = [
  claimsWithWork,
  classArrives,
  podStopsUsingClaim,
  awaitingNode,
  nodeFinishes,
  partiallyModifiedClaims,
  partiallyModifiedPvs,
];
