import { hasRetiredName, provisionerOf } from '../../lib/backends/ownership.ts';
import { RETIRED_EBS } from '../../lib/config/driver.ts';
import { KEEP_VOLUME } from '../../lib/hold/keep-mark.ts';
import { requestedProvisioner, storageClassOf } from '../../lib/kube/claims.ts';
import { hasFinalizer } from '../../lib/kube/finalizers.ts';
import { isTerminating } from '../../lib/kube/objects.ts';
import {
  attributesClasses,
  claims,
  persistentVolumes,
  type Resource,
  storageClasses,
} from '../../lib/kube/resources.ts';
import { lazy } from '../../lib/runtime/memo.ts';
import type { Request } from '../../lib/runtime/request.ts';
import type { View } from '../../lib/runtime/view.ts';
import { defineWatch, indexView, indexWatch, type Store, viewOf, type Watch } from '../../lib/runtime/watch.ts';
import { volumeKeyOf } from '../../lib/volumes/identity.ts';
import { ATTACHMENTS_BY_VOLUME, VOLUMES_BY_NAME } from './indexes.ts';
import { awaitedDriver, selectedNodeOf, volumeName } from './names.ts';
import { reclaimStep } from './reclaim/decide.ts';
import { lastStateOf } from './records/decide.ts';
import { recordIdOf, recordRequest } from './records/record.ts';
import { FROM_CLAIM, FROM_SNAPSHOT, pendingSourceOf, type SourceKind } from './request/source.ts';
import { topologyView, topologyWatches } from './topology-view.ts';
import { keepMarks, retainedByHandle, volumesByHandle } from './twin-watches.ts';

// Only the sweep runs these, so pv-save's cold start does not load them.
export const loadRecordSweep = lazy(() => import('./records/sweep.ts'));
export const loadTwinSweep = lazy(() => import('./reclaim/missed-twins.ts'));

const attachmentsByVolume = indexWatch(ATTACHMENTS_BY_VOLUME, ({ before }, store) =>
  dueForDeletion(store, before?.[0]),
);

/** Whether the name of a claim's future PV is taken. `volumesByHandle` has every PV. */
function sameNameView(store: Store, name: string): View[] {
  const found = store.find(volumesByHandle, '', name);
  return viewOf(store, volumesByHandle, { index: VOLUMES_BY_NAME, key: name }, found ? [found.key] : []);
}

/** An unbound claim of a configured driver. Provisioning starts here. */
const waitingClaims = defineWatch({
  resource: claims,
  project(claim, settings) {
    const driver = awaitedDriver(claim, settings);
    const driverSettings = driver && settings.drivers.get(driver);
    if (!driverSettings) return undefined;
    return {
      driver,
      pvName: volumeName(claim.metadata.uid, driverSettings),
      storageClass: storageClassOf(claim),
      attributesClass: claim.spec.volumeAttributesClassName,
      node: selectedNodeOf(claim),
    };
  },
  views: ({ projection: { driver, pvName } }, store) => [
    ...sameNameView(store, pvName),
    ...topologyView(store, driver),
  ],
  // A claim that is deleted while it waits may have an entry, whose next attempt can be an hour away.
  enqueue: ({ key, after, deleted }) => (after || deleted ? [key] : []),
});

/** A PV whose reclaim policy calls for a step, such as DeleteVolume. Deletion starts here. */
const pvsToReclaim = defineWatch({
  resource: persistentVolumes,
  project(pv, settings) {
    const step = reclaimStep(pv, settings);
    return step && { step, keep: pv.metadata.annotations?.[KEEP_VOLUME] };
  },
  views({ key, projection }, store) {
    const [volumeKey] = store.find(volumesByHandle, '', key.name)?.projection ?? [];
    const sharing = projection.step === 'delete' && volumeKey ? indexView(store, volumesByHandle, volumeKey) : [];
    const attached = (sharing[0]?.names ?? []).flatMap((name) => indexView(store, attachmentsByVolume, name));
    return [...sharing.map((view) => ({ ...view, listedAt: store.listedAt(volumesByHandle) })), ...attached];
  },
  compareList: async (cluster) => (await loadTwinSweep()).compareTwins(cluster),
});

/**
 * A claim that came back from a backup without being bound keeps the volume of the PV that it names,
 * until the claim goes.
 */
const unboundClaims = defineWatch({
  resource: claims,
  project: ({ spec, status }) => (status?.phase === 'Bound' ? undefined : spec.volumeName || undefined),
  enqueue: ({ before, after }, store) => dueForDeletion(store, before ?? after),
  sweep: 'never',
});

function dueForDeletion(store: Store, name: string | undefined): Request[] {
  const volume = name ? store.find(pvsToReclaim, '', name) : undefined;
  return volume?.projection.step === 'delete' ? [volume.key] : [];
}

/** A class that arrives, or is replaced, enqueues the claims that wait for it. */
const classOf = (resource: Resource, field: 'storageClass' | 'attributesClass'): Watch<true> =>
  defineWatch({
    resource,
    project: () => true,
    enqueue: ({ key, after }, store) =>
      [...store.all(waitingClaims)]
        .filter(({ projection }) => after && projection[field] === key.name)
        .map((item) => item.key),
    sweep: 'never',
  });

const protectedSources = ({ resource, finalizer }: SourceKind): Watch<{ terminating: boolean }> =>
  defineWatch({
    resource,
    project: (source) => (hasFinalizer(source, finalizer) ? { terminating: isTerminating(source) } : undefined),
  });

const protectedClaims = protectedSources(FROM_CLAIM);
const protectedSnapshots = protectedSources(FROM_SNAPSHOT);

/**
 * Updates a volume's record when its PV gets a new reclaim policy or size, or is deleted. It must come before
 * `volumesByHandle` in `watches`, so that this index still has the volume of a PV that has just been deleted.
 */
const recordedVolumes = defineWatch({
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

/** These two migrate PVs and claims that still have native EBS's former name, `ebs.stowage.dev`. */
const retiredVolumes = defineWatch({
  resource: persistentVolumes,
  project: (pv) => (hasRetiredName(pv) ? { phase: pv.status?.phase } : undefined),
});

const retiredClaims = defineWatch({
  resource: claims,
  project: (claim) => (requestedProvisioner(claim) === RETIRED_EBS ? { volume: claim.spec.volumeName } : undefined),
});

/** A claim that stops waiting for its source enqueues that source, whose finalizer may now go. */
const copyingClaims = defineWatch({
  resource: claims,
  project: pendingSourceOf,
  enqueue({ before }, store) {
    const guarded =
      before &&
      store.find(before.kind === claims.kind ? protectedClaims : protectedSnapshots, before.namespace, before.name);
    return guarded ? [guarded.key] : [];
  },
  sweep: 'never',
});

export const watches: Watch[] = [
  recordedVolumes,
  keepMarks,
  retainedByHandle,
  volumesByHandle,
  attachmentsByVolume,
  ...topologyWatches,
  waitingClaims,
  pvsToReclaim,
  unboundClaims,
  retiredVolumes,
  retiredClaims,
  protectedClaims,
  protectedSnapshots,
  classOf(storageClasses, 'storageClass'),
  classOf(attributesClasses, 'attributesClass'),
  copyingClaims,
];
