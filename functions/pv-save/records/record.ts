import * as z from 'zod';
import { handleOf } from '../../../lib/backends/migration.ts';
import { PROVISIONED_BY, provisionerOf } from '../../../lib/backends/ownership.ts';
import { storedDriverName } from '../../../lib/config/driver.ts';
import { digest } from '../../../lib/digest.ts';
import { isHeld } from '../../../lib/hold/names.ts';
import { hasFinalizer } from '../../../lib/kube/finalizers.ts';
import { isTerminating, type PersistentVolume } from '../../../lib/kube/objects.ts';
import type { Task } from '../../../lib/runtime/request.ts';
import { VOLUME_FINALIZER, volumeKeyOf } from '../../../lib/volumes/identity.ts';
import { VOLUME_PARAMETERS } from '../../../lib/volumes/parameters.ts';
import { PARTIAL_PARAMETERS } from '../../modify/api.ts';
import type { DraftVolume } from '../provision/state.ts';

/** The kind of a request to compare a volume's record with the cluster. */
export const VOLUME_RECORD = 'VolumeRecord';

/** A digest, since a handle can be longer than a ledger key or a message allows. */
export const recordIdOf = (volumeKey: string): string => digest(volumeKey);

/** `pvName` is the PV that has the volume, or last had it. */
export const recordRequest = (id: string, pvName: string): Task => ({
  type: 'task',
  kind: VOLUME_RECORD,
  namespace: '',
  name: pvName,
  id,
});

export const recordSchema = z.object({
  driver: storedDriverName,
  handle: z.string(),
  /** The last tenant's claim that the PV was given to. A placeholder does not count. */
  claim: z.object({ namespace: z.string(), name: z.string(), uid: z.string().optional() }).optional(),
  /** Enough to write the PV again, without its `claimRef`. It has no UID if the PV went before Stowage had read it. */
  pv: z.looseObject({
    metadata: z.looseObject({ name: z.string() }),
    spec: z.looseObject({}),
  }) as unknown as z.ZodType<DraftVolume>,
  /** kube-system's UID in the cluster that had the PV. */
  clusterUid: z.string(),
  /** The PV was being deleted under Delete without a provisioner's finalizer, so no sidecar will delete its volume. */
  unguarded: z.boolean().optional(),
  /** The PV's history is read from here. */
  resourceVersion: z.string().optional(),
  /** When the volume was found to have no PV. */
  vanishedAt: z.number().optional(),
  /**
   * No history showed how the PV went. That its user did not keep the volume rests on this record's reclaim policy
   * alone.
   */
  unwitnessed: z.boolean().optional(),
});

/** What the ledger keeps about a volume until it is deleted, or a user keeps it. It mirrors one of the volume's PVs. */
export type VolumeRecord = z.infer<typeof recordSchema>;

/** The annotations that a provisioner reads. Other ones can be large, and may hold anything. */
const isProvisionerAnnotation = (key: string): boolean =>
  [VOLUME_PARAMETERS, PARTIAL_PARAMETERS].includes(key) ||
  /^(pv\.kubernetes\.io\/(provisioned-by|migrated-to)$|volume\.(beta\.)?kubernetes\.io\/)/.test(key);

function claimOf(pv: PersistentVolume): VolumeRecord['claim'] {
  const { namespace, name, uid } = pv.spec.claimRef ?? {};
  return namespace && name && !isHeld(pv) ? { namespace, name, uid } : undefined;
}

/**
 * See `unguarded`. A Released PV may lack the finalizer because its volume was deleted, so only a Bound PV is evidence.
 */
function isUnguarded(pv: PersistentVolume, previous: Earlier | undefined): boolean {
  if (!isTerminating(pv) || hasFinalizer(pv, VOLUME_FINALIZER)) return false;
  return pv.status?.phase === 'Bound' || Boolean(previous?.unguarded);
}

/** What a record carries over from the one that it replaces. */
type Earlier = Pick<VolumeRecord, 'driver' | 'claim' | 'unguarded'>;

export function recordOf(pv: PersistentVolume, clusterUid: string, previous?: Earlier): VolumeRecord {
  const { name, uid, labels, annotations = {}, resourceVersion } = pv.metadata;
  const { claimRef: _claimRef, ...spec } = pv.spec;
  const kept = Object.fromEntries(Object.entries(annotations).filter(([key]) => isProvisionerAnnotation(key)));
  return {
    driver: provisionerOf(pv) ?? previous?.driver ?? '',
    handle: handleOf(pv) ?? '',
    claim: claimOf(pv) ?? previous?.claim,
    pv: { metadata: { name, uid, labels, annotations: kept }, spec },
    clusterUid,
    unguarded: isUnguarded(pv, previous) || undefined,
    resourceVersion,
  };
}

/** A digest that changes when the record must be written again. A PV's resourceVersion alone is no reason to. */
export const contentOf = (record: VolumeRecord): string =>
  digest([record.driver, record.claim, record.pv, record.clusterUid, record.unguarded, record.vanishedAt]);

export const volumeKeyIn = ({ pv }: VolumeRecord): string => volumeKeyOf(pv as PersistentVolume) ?? '';

export const idOf = (record: VolumeRecord): string => recordIdOf(volumeKeyIn(record));

/**
 * Whether a provisioner is responsible for the volume. A volume that an administrator brought in under Retain has none.
 */
export const isProvisioned = ({ metadata, spec }: PersistentVolume): boolean =>
  spec.persistentVolumeReclaimPolicy === 'Delete' || metadata.annotations?.[PROVISIONED_BY] !== undefined;

export const recordIdOfPv = (pv: PersistentVolume): string => recordIdOf(volumeKeyOf(pv) ?? '');
