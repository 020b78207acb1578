import { isDeepStrictEqual } from 'node:util';
import { SECOND } from '../../../lib/clock.ts';
import { parseQuantity } from '../../../lib/kube/quantity.ts';
import { claims, persistentVolumes, storageClasses } from '../../../lib/kube/resources.ts';
import { mergePatch } from './api-rules.ts';
import { type ApiServer, tolerating } from './api-server.ts';
import { control, waitsForPod } from './controllers.ts';

const PROVISIONER = 'volume.kubernetes.io/storage-provisioner';
const BIND_COMPLETED = 'pv.kubernetes.io/bind-completed';
/** The binder looks at a claim when that claim changes, and otherwise only this often. */
export const RESYNC = 15 * SECOND;

const phase = (resource, object, name: string) => ({ resource, object, patch: { status: { phase: name } } });
const changes = ({ object, patch }) => !isDeepStrictEqual(mergePatch(object, patch), object);

function isReservedFor({ spec: { claimRef } }, { metadata: { namespace, name, uid } }): boolean {
  return claimRef?.namespace === namespace && claimRef?.name === name && (claimRef.uid ?? uid) === uid;
}

const isLargeEnough = (pv, { spec }) =>
  parseQuantity(pv.spec.capacity.storage) >= parseQuantity(spec.resources.requests.storage);

/** A PV that names no claim goes to a claim that names it, if it suits that claim. */
const suits = (pv, claim) =>
  !pv.metadata.deletionTimestamp &&
  isLargeEnough(pv, claim) &&
  ['storageClassName', 'volumeAttributesClassName'].every((field) => pv.spec[field] === claim.spec[field]);

function binding(pv, claim) {
  const { namespace, name, uid } = claim.metadata;
  const { accessModes, capacity, volumeAttributesClassName } = pv.spec;
  const currentVolumeAttributesClassName = claim.status.phase === 'Pending' ? volumeAttributesClassName : undefined;
  const status = { phase: 'Bound', accessModes, capacity, currentVolumeAttributesClassName };
  const bound = { metadata: { annotations: { [BIND_COMPLETED]: 'yes' } }, spec: { volumeName: pv.metadata.name } };
  return [
    { resource: persistentVolumes, object: pv, patch: { spec: { claimRef: { namespace, name, uid } } } },
    phase(persistentVolumes, pv, 'Bound'),
    { resource: claims, object: claim, patch: bound },
    ...(claim.status.phase === 'Bound' ? [] : [{ resource: claims, object: claim, patch: { status } }]),
  ];
}

function writesForUnnamed(api: ApiServer, claim) {
  const reserved = api
    .all(persistentVolumes)
    .find((pv) => isReservedFor(pv, claim) && !pv.metadata.deletionTimestamp && isLargeEnough(pv, claim));
  if (reserved) return binding(reserved, claim);
  const storageClass = api.find(storageClasses, { name: claim.spec.storageClassName });
  if (!storageClass || waitsForPod(storageClass, claim)) return [];
  const annotations = { [PROVISIONER]: storageClass.provisioner };
  return [{ resource: claims, object: claim, patch: { metadata: { annotations } } }];
}

function writesForClaim(api: ApiServer, claim) {
  if (!claim.spec.volumeName) return writesForUnnamed(api, claim);
  const pv = api.find(persistentVolumes, { name: claim.spec.volumeName });
  const claimRef = pv?.spec.claimRef;
  if (!claim.metadata.annotations?.[BIND_COMPLETED])
    return pv && (claimRef ? isReservedFor(pv, claim) : suits(pv, claim)) ? binding(pv, claim) : [];
  if (pv && (!claimRef || claimRef.uid === claim.metadata.uid)) return binding(pv, claim);
  const status = { phase: 'Lost', accessModes: null, capacity: null, currentVolumeAttributesClassName: null };
  return [{ resource: claims, object: claim, patch: { status } }];
}

function writesForVolume(api: ApiServer, pv) {
  const { claimRef, persistentVolumeReclaimPolicy } = pv.spec;
  if (!claimRef?.uid) return [phase(persistentVolumes, pv, 'Available')];
  const claim = api.find(claims, claimRef);
  if (claim && !claim.spec.volumeName) return [];
  if (claim?.spec.volumeName === pv.metadata.name) return [phase(persistentVolumes, pv, 'Bound')];
  if (!claim || persistentVolumeReclaimPolicy === 'Delete') return [phase(persistentVolumes, pv, 'Released')];
  return [{ resource: persistentVolumes, object: pv, patch: { spec: { claimRef: { uid: null } } } }];
}

/**
 * Kubernetes' binder, for volumes that were provisioned for a claim or that a claim names. Each of its writes is a step
 * of its own. A claim that names its PV learns of a change to that PV only at the next `resync`.
 */
export function startBinder(api: ApiServer, later: (run: () => void) => void, resync: (run: () => void) => void) {
  /** The UIDs of the claims that it has yet to look at. */
  const queued = new Set<string>();
  let resyncing = false;
  const write = ({ resource, object, patch }) =>
    tolerating(() => api.patch(resource, object, patch, { actor: 'kubernetes', status: 'status' in patch }));

  function awaitResync() {
    if (resyncing) return;
    resyncing = true;
    resync(() => {
      resyncing = false;
      for (const { metadata } of api.all(claims)) queued.add(metadata.uid);
      sync();
    });
  }

  function sync() {
    for (const claim of api.all(claims)) {
      const next = writesForClaim(api, claim).find(changes);
      if (!next) queued.delete(claim.metadata.uid);
      else if (queued.has(claim.metadata.uid) || !claim.spec.volumeName) write(next);
      else awaitResync();
    }
    for (const pv of api.all(persistentVolumes)) writesForVolume(api, pv).filter(changes).forEach(write);
  }

  api.watchers.push(({ plural, before, after }) => {
    if (plural === claims.plural && after) queued.add(after.metadata.uid);
    if (plural === persistentVolumes.plural && !after) queued.add(before.spec.claimRef?.uid);
  });
  control(api, later, [claims, persistentVolumes, storageClasses], sync);
}
