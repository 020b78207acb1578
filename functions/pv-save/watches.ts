import { hasRetiredName } from '../../lib/backends/ownership.ts';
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
import type { Request } from '../../lib/runtime/request.ts';
import type { View } from '../../lib/runtime/view.ts';
import { defineWatch, indexView, indexWatch, type Store, viewOf, type Watch } from '../../lib/runtime/watch.ts';
import { ATTACHMENTS_BY_VOLUME, VOLUMES_BY_NAME } from './indexes.ts';
import { awaitedDriver, selectedNodeOf, volumeName } from './names.ts';
import { reclaimStep } from './reclaim/decide.ts';
import { recordWatch } from './records/watch.ts';
import { CLONE, pendingSourceOf, RESTORE, type SourceKind } from './request/source.ts';
import { loadTwinSweep } from './sweep-parts.ts';
import { topologyView, topologyWatches } from './topology-view.ts';
import { keepMarks, retainedByHandle, volumesByHandle } from './twin-watches.ts';

const attachmentsByVolume = indexWatch(ATTACHMENTS_BY_VOLUME, ({ before }, store) =>
  dueForDeletion(store, before?.[0]),
);

/** Shows whether the PV that a claim is to get exists already. */
function sameNameView(store: Store, name: string): View[] {
  const found = store.find(volumesByHandle, '', name);
  return viewOf(store, volumesByHandle, { index: VOLUMES_BY_NAME, key: name }, found ? [found.key] : []);
}

const waitingClaims = defineWatch({
  resource: claims,
  project(claim, settings) {
    const driver = awaitedDriver(claim, settings);
    const driverSettings = driver && settings.drivers.get(driver);
    if (!driverSettings) return undefined;
    return {
      driver,
      volume: volumeName(claim.metadata.uid, driverSettings),
      storageClass: storageClassOf(claim),
      attributesClass: claim.spec.volumeAttributesClassName,
      node: selectedNodeOf(claim),
    };
  },
  views: ({ projection: { driver, volume } }, store) => [
    ...sameNameView(store, volume),
    ...topologyView(store, driver),
  ],
  // A claim that is deleted while it waits may have an entry, whose next attempt can be an hour away.
  enqueue: ({ key, after, deleted }) => (after || deleted ? [key] : []),
});

const volumes = defineWatch({
  resource: persistentVolumes,
  project(pv, settings) {
    const step = reclaimStep(pv, settings);
    return step && { step, keep: pv.metadata.annotations?.[KEEP_VOLUME] };
  },
  views({ key, projection }, store) {
    const [volume] = store.find(volumesByHandle, '', key.name)?.projection ?? [];
    const sharing = projection.step === 'delete' && volume ? indexView(store, volumesByHandle, volume) : [];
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
  const volume = name ? store.find(volumes, '', name) : undefined;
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

const protectedClaims = protectedSources(CLONE);
const protectedSnapshots = protectedSources(RESTORE);

const retiredVolumes = defineWatch({
  resource: persistentVolumes,
  project: (pv) => (hasRetiredName(pv) ? { phase: pv.status?.phase } : undefined),
});

const retiredClaims = defineWatch({
  resource: claims,
  project: (claim) => (requestedProvisioner(claim) === RETIRED_EBS ? { volume: claim.spec.volumeName } : undefined),
});

export const watches: Watch[] = [
  recordWatch(volumesByHandle),
  keepMarks,
  retainedByHandle,
  volumesByHandle,
  attachmentsByVolume,
  ...topologyWatches,
  waitingClaims,
  volumes,
  unboundClaims,
  retiredVolumes,
  retiredClaims,
  protectedClaims,
  protectedSnapshots,
  classOf(storageClasses, 'storageClass'),
  classOf(attributesClasses, 'attributesClass'),
  defineWatch({
    resource: claims,
    project: pendingSourceOf,
    enqueue({ before }, store) {
      const guarded =
        before &&
        store.find(before.kind === claims.kind ? protectedClaims : protectedSnapshots, before.namespace, before.name);
      return guarded ? [guarded.key] : [];
    },
    sweep: 'never',
  }),
];
