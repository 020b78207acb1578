import { resizerOf } from '../../lib/backends/ownership.ts';
import { attributesClasses, claims, persistentVolumes, pods } from '../../lib/kube/resources.ts';
import { defineWatch, type Watch } from '../../lib/runtime/watch.ts';
import { isNodesTurn, sizesOf, wantsExpansion } from './expansion.ts';
import { classesInPlay, termsOf, wantsModification } from './modification.ts';
import { claimsInUseBy } from './observe.ts';
import { partialMessageOf, partialParametersOf } from './partial-parameters.ts';
import { preResizeCapacityOf } from './pre-resize.ts';

interface Wanted {
  attributes?: string;
  bytes?: string;
  /** A larger request waits for the kubelet, and goes on when this changes. */
  nodesTurn: boolean;
  /** The classes whose arrival may let the claim go on. */
  classes: string[];
}

const wanting = defineWatch({
  resource: claims,
  project(claim, { drivers }): Wanted | undefined {
    if (drivers.size === 0) return undefined;
    const attributes = wantsModification(claim) ? termsOf(claim).spec : undefined;
    const bytes = wantsExpansion(claim) ? String(sizesOf(claim).requested) : undefined;
    if (attributes === undefined && !bytes) return undefined;
    return { attributes, bytes, nodesTurn: isNodesTurn(claim), classes: classesInPlay(claim) };
  },
  // A deleted claim may leave an entry behind.
  enqueue: ({ key, after, deleted }) => (after || deleted ? [key] : []),
});

const classArrives = defineWatch({
  resource: attributesClasses,
  project: ({ metadata }) => metadata.uid,
  enqueue: ({ key, after }, store) =>
    [...store.all(wanting)]
      .filter(({ projection }) => after && projection.classes.includes(key.name))
      .map((item) => item.key),
  sweep: 'never',
});

const podLetsGo = defineWatch({
  resource: pods,
  project(pod, { drivers }) {
    const names = drivers.size > 0 ? claimsInUseBy(pod) : [];
    return names.length > 0 ? names : undefined;
  },
  enqueue: ({ key, before = [], after = [] }, store) =>
    before
      .filter((name) => !after.includes(name))
      .map((name) => store.find(wanting, key.namespace, name))
      .flatMap((item) => (item?.projection.bytes ? [item.key] : [])),
  sweep: 'never',
});

/** A PV whose file system has yet to grow, by the UID of its claim. */
const awaitingNode = defineWatch({
  resource: persistentVolumes,
  project: (pv, { drivers }) =>
    preResizeCapacityOf(pv) !== undefined && resizerOf(pv, drivers) ? pv.spec.claimRef?.uid : undefined,
});

const nodeFinishes = defineWatch({
  resource: claims,
  project: (claim) => (isNodesTurn(claim) ? claim.spec.volumeName : undefined),
  enqueue({ before, after }, store) {
    const volume = before && !after ? store.find(awaitingNode, '', before) : undefined;
    return volume ? [volume.key] : [];
  },
  sweep: 'never',
});

/** A claim that says that a failed change left values. */
const showsPartial = defineWatch({
  resource: claims,
  project: (claim, { drivers }) => (drivers.size > 0 && partialMessageOf(claim) !== undefined) || undefined,
});

/** A bound PV that has such values. Once it has none, only a claim that still says so has anything to do. */
const hasPartial = defineWatch({
  resource: persistentVolumes,
  project(pv, { drivers }) {
    const [keys, { namespace = '', name = '', uid } = {}] = [Object.keys(partialParametersOf(pv)), pv.spec.claimRef];
    const isBound = uid && pv.status?.phase === 'Bound';
    return keys.length > 0 && isBound && resizerOf(pv, drivers) ? { keys, namespace, name, uid } : undefined;
  },
  enqueue({ key, before, after }, store) {
    if (after) return [key];
    const claim = before && store.find(showsPartial, before.namespace, before.name);
    return claim ? [claim.key] : [];
  },
});

export const watches: Watch[] = [
  wanting,
  classArrives,
  podLetsGo,
  awaitingNode,
  nodeFinishes,
  showsPartial,
  hasPartial,
];
