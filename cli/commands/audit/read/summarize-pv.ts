import { AUTO_MODE_ZONE, regionOf, ZONE_KEYS, zoneOf } from '../../../../lib/backends/ebs/zones.ts';
import { PROVISIONED_BY } from '../../../../lib/backends/ownership.ts';
import { EXPIRES, HELD_FOR, HELD_FROM, isHeld, trashedBy } from '../../../../lib/hold/names.ts';
import type { PersistentVolume } from '../../../../lib/kube/objects.ts';
import { type VolumeAffinity, volumeAffinityOf } from '../../../../lib/kube/placement.ts';
import { driverOf, isDeletable, volumeKeyOf, volumeKeysNeededBy } from '../../../../lib/volumes/identity.ts';
import { namingOf } from '../../../../lib/volumes/naming.ts';
import { fixMarksOf } from '../../fix/marks.ts';
import type { PvSummary } from '../inventory.ts';
import type { LabelKeys } from '../labels.ts';
import { volumeIdOf } from '../ownership.ts';
import { bytesOf, summarize, timeOf } from './summarize.ts';

function regionOfPv({ metadata: { labels = {} }, spec }: PersistentVolume): string | undefined {
  const terms = spec.nodeAffinity?.required?.nodeSelectorTerms.flatMap(({ matchExpressions = [] }) => matchExpressions);
  const zone =
    terms?.find(({ key }) => ZONE_KEYS.includes(key) || key === AUTO_MODE_ZONE)?.values?.[0] ?? zoneOf(labels);
  return regionOf(zone ?? (spec.awsElasticBlockStore?.volumeID ?? spec.csi?.volumeHandle)?.split('/')[2] ?? '');
}

/** A PV in an earlier release's trash has no placeholder until it has been migrated. */
function holdOf(pv: PersistentVolume): PvSummary['hold'] {
  const { annotations = {} } = pv.metadata;
  if (!isHeld(pv) && trashedBy(pv) === undefined) return undefined;
  return { reason: annotations[HELD_FOR] ?? 'trash', expires: annotations[EXPIRES], claimUid: trashedBy(pv) };
}

function claimOfPv(pv: PersistentVolume): PvSummary['claim'] {
  const [oldNamespace = '', oldName] = pv.metadata.annotations?.[HELD_FROM]?.split('/') ?? [];
  if (isHeld(pv)) return oldName ? { namespace: oldNamespace, name: oldName } : undefined;
  const { namespace = '', name, uid } = pv.spec.claimRef ?? {};
  return name ? { namespace, name, uid } : undefined;
}

const reaches = new Map<string, VolumeAffinity>();

/** The PVs of a zone share one object. */
function sharedReachOf(pv: PersistentVolume): VolumeAffinity | undefined {
  const reach = volumeAffinityOf(pv);
  if (!reach) return undefined;
  const key = JSON.stringify(reach);
  if (!reaches.has(key)) reaches.set(key, reach);
  return reaches.get(key);
}

export function summarizePv(pv: PersistentVolume, keys: LabelKeys): PvSummary {
  const { metadata, spec, status } = pv;
  const volumeKey = volumeKeyOf(pv) ?? metadata.name;
  const inside = volumeKeysNeededBy(pv).filter((key) => key !== volumeKey);
  return {
    ...summarize(pv, keys),
    phase: isHeld(pv) ? 'Held' : (status?.phase ?? 'Pending'),
    phaseSince: timeOf(status?.lastPhaseTransitionTime),
    message: status?.message,
    storageClass: spec.storageClassName ?? '',
    attributesClass: spec.volumeAttributesClassName,
    bytes: bytesOf(spec.capacity?.storage) ?? 0,
    driver: driverOf(pv),
    handle: volumeIdOf(pv),
    volumeKey,
    inside: inside.length > 0 ? inside : undefined,
    deletable: isDeletable(pv),
    inTree: Boolean(spec.awsElasticBlockStore),
    provisioned: Boolean(metadata.annotations?.[PROVISIONED_BY]),
    free: Boolean(spec.hostPath ?? spec.local ?? spec.nfs),
    deletesVolume: spec.persistentVolumeReclaimPolicy === 'Delete',
    hold: holdOf(pv),
    fixed: fixMarksOf(pv),
    mounts: spec.csi && namingOf(spec.csi.driver).byMount?.(spec)[0],
    region: regionOfPv(pv),
    reach: sharedReachOf(pv),
    claim: claimOfPv(pv),
  };
}
