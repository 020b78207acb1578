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
  hasOldTrashMarks,
  isForTrash,
  MIGRATING,
  RESTORED_FROM,
  RESTORING,
  TRASH_FINALIZER,
} from './names.ts';
import { publishingWatches } from './published/watches.ts';
import { migrationRequest, volumeRequest, warningsRequest } from './requests.ts';

const watchKeepDeleted = (resource: Resource): Watch<string> =>
  defineWatch({
    resource,
    metadataOnly: true,
    project: keepAnnotationOf,
    enqueue: ({ key, deleted }) => (deleted ? [] : [key]),
  });

const annotatedClasses = watchKeepDeleted(storageClasses);
const annotatedNamespaces = watchKeepDeleted(namespaces);

const inheritsKeepTime = (store: Store, namespace: string, storageClass: string): boolean =>
  Boolean(store.find(annotatedNamespaces, '', namespace) ?? store.find(annotatedClasses, '', storageClass));

const reasonOf = ({ metadata }: Claim): string | undefined =>
  metadata.namespace === TRASH_NAMESPACE ? metadata.labels?.[HELD_FOR] : undefined;

/** Indexes the placeholders in the trash by the name of their deleted claim. */
export const TRASH_BY_CLAIM: Index<Claim> = {
  name: 'trash-by-claim',
  resource: claims,
  keys: (claim) => (reasonOf(claim) === 'trash' && !isHoldEnded(claim) ? [claimNameOf(holdOf(claim))] : []),
  describe: ({ metadata }) => metadata.name,
};

const trashByClaim = indexWatch(TRASH_BY_CLAIM);

const isNameInTrash = (store: Store, key: ObjectKey): boolean =>
  !Iterator.from(store.indexed(trashByClaim, viewName(key))).next().done;

/** A steady placeholder is not enqueued when it is listed. `dueRequests` finds it when it is about to expire. */
const placeholders = defineWatch({
  resource: claims,
  project(claim) {
    const { labels, annotations } = claim.metadata;
    const reason = reasonOf(claim);
    const isIntact = claim.status?.phase === 'Bound' && !isHoldEnded(claim) && !annotations?.[SAVED_PV];
    return reason && !isTerminating(claim)
      ? { steady: reason === 'trash' && isIntact, expires: labels?.[EXPIRES_AT] }
      : undefined;
  },
  enqueue({ key, before, after }) {
    const expiryChanged = before !== undefined && before.expires !== after?.expires;
    return after && (!after.steady || expiryChanged) ? [volumeRequest(key.name)] : [];
  },
});

interface ClaimState {
  storageClass: string;
  /** The claim's own `KEEP_DELETED`. */
  keep?: string;
  bound: boolean;
  hasFinalizer: boolean;
  /** It has `COVERED_FOR`, so its PV was given `TRASH_POLICY`. */
  covered: boolean;
  /** It needs the annotation `GUARDED`, and does not have it. */
  lacksGuard?: true;
  ephemeral: boolean;
  volume?: string;
  /** Kubernetes' binder has bound it, in this cluster or in the one that a backup came from. */
  bindCompleted: boolean;
  /** `by-command`: the command that created it is about to bind a held PV to it. `done`: that has happened. */
  restore?: 'by-command' | 'done';
  /** `due`: only the trash's finalizer is left. `waits`: there are others. */
  deletion?: 'waits' | 'due';
}

function restoreStateOf({ metadata: { annotations } }: Claim): ClaimState['restore'] {
  if (annotations?.[RESTORING] !== undefined) return 'by-command';
  return annotations?.[RESTORED_FROM] ? 'done' : undefined;
}

/** The bridge keeps nothing of a Bound claim without the trash's metadata. `reconcileClassOrNamespace` lists those. */
function stateOf(claim: Claim, settings: ClusterSettings): ClaimState | undefined {
  const { namespace, annotations, finalizers = [] } = claim.metadata;
  const hasOurs = hasFinalizer(claim, TRASH_FINALIZER);
  const keep = keepAnnotationOf(claim);
  const covered = annotations?.[COVERED_FOR] !== undefined;
  const bound = claim.status?.phase === 'Bound';
  if (namespace === TRASH_NAMESPACE || (bound && !hasOurs && !covered && keep === undefined)) return undefined;
  const deletion = hasOurs && finalizers.length === 1 ? 'due' : 'waits';
  return {
    storageClass: storageClassOf(claim),
    keep,
    bound,
    hasFinalizer: hasOurs,
    covered,
    lacksGuard: (hasOurs && annotations?.[GUARDED] === undefined && needsGuard(settings, claim)) || undefined,
    ephemeral: isEphemeral(claim),
    volume: claim.spec.volumeName,
    bindCompleted: annotations?.['pv.kubernetes.io/bind-completed'] !== undefined,
    restore: restoreStateOf(claim),
    deletion: isTerminating(claim) ? deletion : undefined,
  };
}

/** Returns the held PV that a claim names, if it names one. */
const heldPvOf = (store: Store, { volume = '' }: ClaimState): string | undefined =>
  store.find(placeholders, TRASH_NAMESPACE, volume)?.key.name;

/** A PV that is replaced from a backup loses the annotation. Only the bridge can tell: the sweep has no store. */
const lacksTrashPolicy = (store: Store, { volume = '' }: ClaimState): boolean =>
  store.resourceVersion(coveredVolumes) !== undefined && !store.find(coveredVolumes, '', volume);

/** A write to a claim that has just been restored would only conflict with Kubernetes' binder. */
const isBeingBound = (before: ClaimState | undefined, after: ClaimState): boolean =>
  before?.bound === false && !after.bound && !after.deletion && after.restore === 'done';

function needsReconcile(store: Store, key: ObjectKey, before: ClaimState | undefined, after: ClaimState): boolean {
  if (after.deletion) return after.deletion === 'due';
  const isRestore = !after.bound && after.volume && (!after.bindCompleted || heldPvOf(store, after));
  if (isRestore || after.restore === 'by-command' || (before && before.keep !== after.keep)) return true;
  if (!before && !after.bound && isNameInTrash(store, key)) return true;
  if (after.hasFinalizer)
    return after.bound && (!after.covered || after.lacksGuard || (!before && lacksTrashPolicy(store, after)));
  if (after.covered) return true;
  if (after.keep !== undefined) return after.keep !== '0';
  return !after.ephemeral && inheritsKeepTime(store, key.namespace, after.storageClass);
}

const watchedClaims: Watch<ClaimState> = defineWatch({
  resource: claims,
  project: stateOf,
  enqueue({ key, before, after, deleted }, store) {
    // A deleted claim that named a held PV may have been the reason for the hold.
    const named = deleted && before && !before.bound && heldPvOf(store, before);
    if (deleted) return named ? [volumeRequest(named)] : [];
    // A live claim loses its projection only by becoming Bound with none of the trash's metadata.
    const state = after ?? (before && { ...before, bound: true, hasFinalizer: false, covered: false, keep: undefined });
    return state && !isBeingBound(before, state) && needsReconcile(store, key, before, state) ? [key] : [];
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

/** Enqueues the claim of a PV for which `test` has stopped being true. */
const whenNoLonger = (test: (pv: PersistentVolume) => boolean): Watch<{ namespace: string; name: string }> =>
  defineWatch({
    resource: persistentVolumes,
    project(pv) {
      const { namespace = '', name } = pv.spec.claimRef ?? {};
      return name && test(pv) ? { namespace, name } : undefined;
    },
    enqueue({ before, after, deleted }, store) {
      const item = before && !after && !deleted ? store.find(watchedClaims, before.namespace, before.name) : undefined;
      return item ? [item.key] : [];
    },
    sweep: 'never',
  });

/** A claim whose PV is changed from Retain to Delete now needs the trash's finalizer. */
const retainedVolumes = whenNoLonger((pv) => !isForTrash(pv));
const coveredVolumes = whenNoLonger((pv) => pv.metadata.annotations?.[TRASH_POLICY] !== undefined);

/** Not in `watches`: the bridge keeps this index for pv-save, and the trash only reads it. */
const volumesByHandle = indexWatch(VOLUMES_BY_HANDLE);

const heldVolumes = defineWatch({
  resource: persistentVolumes,
  project(pv) {
    if (!isHeld(pv)) return undefined;
    const { annotations = {}, finalizers } = pv.metadata;
    const hasExpiry = trashedBy(pv) !== undefined && annotations[EXPIRES] !== undefined && !isExpiryEdited(pv);
    const phase = pv.status?.phase;
    return {
      steady: phase === 'Bound' && hasExpiry && !isTerminating(pv) && annotations[MIGRATING] === undefined,
      phase,
      retained: isRetained(pv),
      finalizers: isTerminating(pv) ? finalizers : undefined,
      marks: [EXPIRES, EXPIRING, HELD_FOR, KEEP_VOLUME, KEPT_FOR].map((name) => annotations[name]),
    };
  },
  enqueue: ({ key, before, after }) => (!before && after?.steady ? [] : [volumeRequest(key.name)]),
  views({ key }, store) {
    const [volume] = store.find(volumesByHandle, '', key.name)?.projection ?? [];
    return volume ? indexView(store, volumesByHandle, volume) : [];
  },
});

const volumesToMigrate = defineWatch({
  resource: persistentVolumes,
  project: (pv) => (hasOldTrashMarks(pv) ? { phase: pv.status?.phase, claim: pv.spec.claimRef?.uid } : undefined),
  enqueue: ({ key, after }) => (after ? [migrationRequest(key.name)] : []),
});

export const watches: Watch[] = [
  trashByClaim,
  annotatedClasses,
  annotatedNamespaces,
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
