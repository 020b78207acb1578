import type { ClusterSettings } from '../../lib/config/schema.ts';
import { KEEP_VOLUME, KEPT_FOR } from '../../lib/hold/keep-mark.ts';
import {
  EXPIRES,
  EXPIRES_AT,
  EXPIRING,
  HELD_FOR,
  isHeld,
  isRetained,
  SAVED_PV,
  TRASH_NAMESPACE,
  trashedBy,
} from '../../lib/hold/names.ts';
import { claimNameOf, holdOf, isHoldEnded } from '../../lib/hold/placeholder.ts';
import { TRASH_POLICY } from '../../lib/hold/trash-policy.ts';
import { VOLUMES_BY_HANDLE } from '../../lib/hold/twins.ts';
import { storageClassOf } from '../../lib/kube/claims.ts';
import { hasFinalizer } from '../../lib/kube/finalizers.ts';
import { type Claim, isTerminating, type PersistentVolume } from '../../lib/kube/objects.ts';
import { claims, namespaces, persistentVolumes, type Resource, storageClasses } from '../../lib/kube/resources.ts';
import type { ObjectKey } from '../../lib/runtime/request.ts';
import { type Index, viewName } from '../../lib/runtime/view.ts';
import { defineWatch, indexView, indexWatch, type Store, type Watch } from '../../lib/runtime/watch.ts';
import { isEphemeral, keepAnnotationOf } from './claim/keep-time.ts';
import { needsGuard } from './claim/policy.ts';
import { isExpiryEdited } from './hold/decide.ts';
import { labelWatches } from './hold/namespace-labels.ts';
import {
  COVERED_FOR,
  GUARDED,
  hasOldMarks,
  isForTrash,
  MIGRATING,
  RESTORED_FROM,
  RESTORING,
  TRASH_FINALIZER,
} from './names.ts';
import { publishingWatches } from './published/watches.ts';
import { migrationRequest, volumeRequest, warningsRequest } from './requests.ts';

const grantors = (resource: Resource): Watch<string> =>
  defineWatch({
    resource,
    metadataOnly: true,
    project: keepAnnotationOf,
    enqueue: ({ key, deleted }) => (deleted ? [] : [key]),
  });

const grantingClasses = grantors(storageClasses);
const grantingNamespaces = grantors(namespaces);

const isGranted = (store: Store, namespace: string, storageClass: string): boolean =>
  Boolean(store.find(grantingNamespaces, '', namespace) ?? store.find(grantingClasses, '', storageClass));

const reasonOf = ({ metadata }: Claim): string | undefined =>
  metadata.namespace === TRASH_NAMESPACE ? metadata.labels?.[HELD_FOR] : undefined;

/** Gives the PVs that are in the trash for a claim's name. */
export const TRASH_BY_CLAIM: Index<Claim> = {
  name: 'trash-by-claim',
  resource: claims,
  keys: (claim) => (reasonOf(claim) === 'trash' && !isHoldEnded(claim, undefined) ? [claimNameOf(holdOf(claim))] : []),
  describe: ({ metadata }) => metadata.name,
};

const trashByClaim = indexWatch(TRASH_BY_CLAIM);

const isNameInTrash = (store: Store, key: ObjectKey): boolean =>
  !Iterator.from(store.indexed(trashByClaim, viewName(key))).next().done;

/** The sweep leaves a placeholder that is at rest in the trash to `dueRequests`. */
const placeholders = defineWatch({
  resource: claims,
  project(claim) {
    const { labels, annotations } = claim.metadata;
    const reason = reasonOf(claim);
    const isWhole = claim.status?.phase === 'Bound' && !isHoldEnded(claim, undefined) && !annotations?.[SAVED_PV];
    return reason && !isTerminating(claim)
      ? { atRest: reason === 'trash' && isWhole, expires: labels?.[EXPIRES_AT] }
      : undefined;
  },
  enqueue({ key, before, after }) {
    const isRetimed = before !== undefined && before.expires !== after?.expires;
    return after && (!after.atRest || isRetimed) ? [volumeRequest(key.name)] : [];
  },
});

interface ClaimState {
  storageClass: string;
  keep?: string;
  bound: boolean;
  /** It has the finalizer. */
  guarded: boolean;
  /** Its PV has been given its cover. */
  covered: boolean;
  /** Its finalizer could be stripped, although a sidecar may delete its volume. */
  exposed?: true;
  ephemeral: boolean;
  volume?: string;
  /** Kubernetes' binder has given it its PV, here or in the cluster that a backup came from. */
  given: boolean;
  /** `by-command`: the command that made it is about to give it a held PV. `done`: it has been given one. */
  handOver?: 'by-command' | 'done';
  /** `due`: only the trash's finalizer is left. */
  deletion?: 'waits' | 'due';
}

function handOverOf({ metadata: { annotations } }: Claim): ClaimState['handOver'] {
  if (annotations?.[RESTORING] !== undefined) return 'by-command';
  return annotations?.[RESTORED_FROM] ? 'done' : undefined;
}

/** A Bound claim that has nothing to do with the trash is not remembered. A grantor's reconcile lists those. */
function stateOf(claim: Claim, settings: ClusterSettings): ClaimState | undefined {
  const { namespace, annotations, finalizers = [] } = claim.metadata;
  const guarded = hasFinalizer(claim, TRASH_FINALIZER);
  const keep = keepAnnotationOf(claim);
  const covered = annotations?.[COVERED_FOR] !== undefined;
  const bound = claim.status?.phase === 'Bound';
  if (namespace === TRASH_NAMESPACE || (bound && !guarded && !covered && keep === undefined)) return undefined;
  const deletion = guarded && finalizers.length === 1 ? 'due' : 'waits';
  return {
    storageClass: storageClassOf(claim),
    keep,
    bound,
    guarded,
    covered,
    exposed: (guarded && annotations?.[GUARDED] === undefined && needsGuard(settings, claim)) || undefined,
    ephemeral: isEphemeral(claim),
    volume: claim.spec.volumeName,
    given: annotations?.['pv.kubernetes.io/bind-completed'] !== undefined,
    handOver: handOverOf(claim),
    deletion: isTerminating(claim) ? deletion : undefined,
  };
}

/** Returns the held PV that a claim names, if it names one. */
const heldPvOf = (store: Store, { volume = '' }: ClaimState): string | undefined =>
  store.find(placeholders, TRASH_NAMESPACE, volume)?.key.name;

/** Only the bridge can tell. A backup that replaces a PV takes its cover with it. */
const lacksCover = (store: Store, { volume = '' }: ClaimState): boolean =>
  store.resourceVersion(coveredVolumes) !== undefined && !store.find(coveredVolumes, '', volume);

/** A write to a claim that has just been given its PV would only get in the way of Kubernetes' binder. */
const isBeingBound = (before: ClaimState | undefined, after: ClaimState): boolean =>
  before?.bound === false && !after.bound && !after.deletion && after.handOver === 'done';

function needsLook(store: Store, key: ObjectKey, before: ClaimState | undefined, after: ClaimState): boolean {
  if (after.deletion) return after.deletion === 'due';
  const isRestore = !after.bound && after.volume && (!after.given || heldPvOf(store, after));
  if (isRestore || after.handOver === 'by-command' || (before && before.keep !== after.keep)) return true;
  if (!before && !after.bound && isNameInTrash(store, key)) return true;
  if (after.guarded) return after.bound && (!after.covered || after.exposed || (!before && lacksCover(store, after)));
  if (after.covered) return true;
  if (after.keep !== undefined) return after.keep !== '0';
  return !after.ephemeral && isGranted(store, key.namespace, after.storageClass);
}

const watchedClaims: Watch<ClaimState> = defineWatch({
  resource: claims,
  project: stateOf,
  enqueue({ key, before, after, deleted }, store) {
    // A claim that named a held PV may have been what kept it.
    const named = deleted && before && !before.bound && heldPvOf(store, before);
    if (deleted) return named ? [volumeRequest(named)] : [];
    const state = after ?? (before && { ...before, bound: true, guarded: false, covered: false, keep: undefined });
    return state && !isBeingBound(before, state) && needsLook(store, key, before, state) ? [key] : [];
  },
  views: ({ key, projection }, store) =>
    !projection.bound && isNameInTrash(store, key) ? indexView(store, trashByClaim, viewName(key)) : [],
});

/** The warnings of a namespace's restored claims are cleared together, when the last of them is Bound. */
const restoringClaims: Watch<true> = defineWatch({
  resource: claims,
  project: ({ metadata, status }) =>
    (status?.phase === 'Pending' && metadata.annotations?.[RESTORED_FROM] !== undefined) || undefined,
  enqueue: ({ key: { namespace } }, store) =>
    Iterator.from(store.all(restoringClaims, namespace)).next().done ? [warningsRequest(namespace)] : [],
  sweep: 'never',
  debounced: true,
});

/** Enqueues the claim of a PV of which `holds` has stopped being true. */
const whenNoLonger = (holds: (pv: PersistentVolume) => boolean): Watch<{ namespace: string; name: string }> =>
  defineWatch({
    resource: persistentVolumes,
    project(pv) {
      const { namespace = '', name } = pv.spec.claimRef ?? {};
      return name && holds(pv) ? { namespace, name } : undefined;
    },
    enqueue({ before, after, deleted }, store) {
      const item = before && !after && !deleted ? store.find(watchedClaims, before.namespace, before.name) : undefined;
      return item ? [item.key] : [];
    },
    sweep: 'never',
  });

/** A claim whose PV is changed from Retain to Delete comes into the trash's care. */
const retainedVolumes = whenNoLonger((pv) => !isForTrash(pv));
const coveredVolumes = whenNoLonger((pv) => pv.metadata.annotations?.[TRASH_POLICY] !== undefined);

/** pv-save has the bridge keep it. */
const volumesByHandle = indexWatch(VOLUMES_BY_HANDLE);

const heldVolumes = defineWatch({
  resource: persistentVolumes,
  project(pv) {
    if (!isHeld(pv)) return undefined;
    const { annotations = {}, finalizers } = pv.metadata;
    const isMarked = trashedBy(pv) !== undefined && annotations[EXPIRES] !== undefined && !isExpiryEdited(pv);
    const phase = pv.status?.phase;
    return {
      atRest: phase === 'Bound' && isMarked && !isTerminating(pv) && annotations[MIGRATING] === undefined,
      phase,
      retained: isRetained(pv),
      finalizers: isTerminating(pv) ? finalizers : undefined,
      marks: [EXPIRES, EXPIRING, HELD_FOR, KEEP_VOLUME, KEPT_FOR].map((name) => annotations[name]),
    };
  },
  enqueue: ({ key, before, after }) => (!before && after?.atRest ? [] : [volumeRequest(key.name)]),
  views({ key }, store) {
    const [volume] = store.find(volumesByHandle, '', key.name)?.projection ?? [];
    return volume ? indexView(store, volumesByHandle, volume) : [];
  },
});

const volumesToMigrate = defineWatch({
  resource: persistentVolumes,
  project: (pv) => (hasOldMarks(pv) ? { phase: pv.status?.phase, claim: pv.spec.claimRef?.uid } : undefined),
  enqueue: ({ key, after }) => (after ? [migrationRequest(key.name)] : []),
});

export const watches: Watch[] = [
  trashByClaim,
  grantingClasses,
  grantingNamespaces,
  placeholders,
  watchedClaims,
  restoringClaims,
  retainedVolumes,
  coveredVolumes,
  heldVolumes,
  volumesToMigrate,
  ...labelWatches(watchedClaims),
  ...publishingWatches,
];
