import { KEEP_DELETED } from '../../../../functions/trash/api.ts';
import type { Parameters } from '../../../../lib/backends/backend.ts';
import { AUTO_MODE_ZONE, regionOf, ZONE_KEYS, zoneOf } from '../../../../lib/backends/ebs/zones.ts';
import { IN_TREE_EBS } from '../../../../lib/backends/migration.ts';
import { PROVISIONED_BY } from '../../../../lib/backends/ownership.ts';
import { EBS_DRIVER } from '../../../../lib/config/driver.ts';
import { EXPIRES, HELD_FOR, HELD_FROM, isHeld, trashedBy } from '../../../../lib/hold/names.ts';
import { storageClassOf } from '../../../../lib/kube/claims.ts';
import type {
  Claim,
  KubeObject,
  PersistentVolume,
  StorageClass,
  VolumeAttachment,
  VolumeAttributesClass,
} from '../../../../lib/kube/objects.ts';
import { type VolumeAffinity, volumeAffinityOf } from '../../../../lib/kube/placement.ts';
import { parseBytes } from '../../../../lib/kube/quantity.ts';
import { claims } from '../../../../lib/kube/resources.ts';
import { driverOf, isDeletable, volumeKeyOf, volumeKeysNeededBy } from '../../../../lib/volumes/identity.ts';
import { namingOf } from '../../../../lib/volumes/naming.ts';
import { fixMarksOf } from '../../fix/marks.ts';
import {
  type AttachmentSummary,
  type ClaimSummary,
  type ClassSummary,
  type LabelKeys,
  type Owner,
  type PvSummary,
  pathOf,
  pickLabels,
  type Summary,
  type Time,
} from '../inventory.ts';
import { ignoredOf, keepMarkOf } from '../marks.ts';
import { volumeIdOf } from '../ownership.ts';

export function timeOf(value: unknown): Time {
  // Go writes a time that is not set as the year 1.
  const time = typeof value === 'string' && /^\d{4}-\d\d-\d\dT/.test(value) ? Date.parse(value) : 0;
  return time > 0 ? time : undefined;
}

/** One size that cannot be read must not cost the whole list. */
export function bytesOf(quantity: string | number | undefined): number | undefined {
  try {
    return quantity === undefined ? undefined : Number(parseBytes(quantity));
  } catch {
    return undefined;
  }
}

export function summarize({ metadata }: KubeObject, keys: LabelKeys = []): Summary {
  const { namespace = '', name, uid, creationTimestamp, deletionTimestamp, finalizers = [], labels = {} } = metadata;
  return {
    namespace,
    name,
    uid,
    createdAt: timeOf(creationTimestamp) ?? 0,
    keepDeleted: metadata.annotations?.[KEEP_DELETED],
    deletion: deletionTimestamp ? { since: Date.parse(deletionTimestamp), finalizers } : undefined,
    labels: pickLabels(labels, keys),
    keptBy: keepMarkOf(metadata),
    ignored: ignoredOf(metadata),
  };
}

export function ownerOf({ metadata: { ownerReferences = [] } }: KubeObject): Owner | undefined {
  const owner = ownerReferences.find(({ controller }) => controller) ?? ownerReferences[0];
  return owner && { kind: owner.kind, name: owner.name, uid: owner.uid };
}

const inLowerCase = (parameters: Parameters = {}): Parameters =>
  Object.fromEntries(Object.entries(parameters).map(([key, value]) => [key.toLowerCase(), value]));

export const summarizeClass = (storageClass: StorageClass): ClassSummary => ({
  ...summarize(storageClass),
  driver: storageClass.provisioner === IN_TREE_EBS ? EBS_DRIVER : storageClass.provisioner,
  parameters: inLowerCase(storageClass.parameters),
  waitsForPod: storageClass.volumeBindingMode === 'WaitForFirstConsumer',
});

export const summarizeAttributesClass = (attributesClass: VolumeAttributesClass): ClassSummary => ({
  ...summarize(attributesClass),
  driver: attributesClass.driverName,
  parameters: inLowerCase(attributesClass.parameters),
  waitsForPod: false,
});

export const summarizeAttachment = ({ spec, status, ...object }: VolumeAttachment): AttachmentSummary => ({
  ...summarize(object),
  pv: spec.source.persistentVolumeName ?? '',
  node: spec.nodeName,
  attached: status?.attached ?? false,
  error: (status?.detachError ?? status?.attachError)?.message,
});

function changeOf({ metadata, spec, status = {} }: Claim): ClaimSummary['change'] {
  if (status.phase !== 'Bound') return undefined;
  const wanted = spec.resources?.requests?.storage;
  const grows = (bytesOf(wanted) ?? 0) > (bytesOf(status.capacity?.storage) ?? Infinity);
  const target = status.modifyVolumeStatus?.targetVolumeAttributesClassName ?? spec.volumeAttributesClassName;
  const modifies = Boolean(status.modifyVolumeStatus || (target && target !== status.currentVolumeAttributesClassName));
  if (!grows && !modifies && !status.allocatedResourceStatuses?.storage) return undefined;

  // Without a condition the change has not begun. It was then requested no later than the last write to the spec.
  const conditions = (status.conditions ?? []).filter(({ type }) => /Resiz|Modify/.test(type));
  const begun = conditions.flatMap(({ lastTransitionTime }) => timeOf(lastTransitionTime) ?? []);
  const written = (metadata.managedFields ?? []).flatMap((entry) =>
    entry.subresource ? [] : (timeOf(entry.time) ?? []),
  );
  const times = begun.length > 0 ? [Math.min(...begun)] : written;
  return {
    what: modifies ? `the change to VolumeAttributesClass ${target}` : `the expansion to ${wanted}`,
    since: times.length > 0 ? Math.max(...times) : undefined,
    cause: conditions.findLast(({ message }) => message)?.message ?? status.modifyVolumeStatus?.status,
    attributesClass: target,
    onNode: !modifies && conditions.some(({ type }) => type === 'FileSystemResizePending'),
  };
}

export function summarizeClaim(claim: Claim, keys: LabelKeys): ClaimSummary {
  const { metadata, spec, status } = claim;
  const { annotations = {}, namespace = '' } = metadata;
  const [type, iops] = [annotations[`${EBS_DRIVER}/volumeType`], annotations[`${EBS_DRIVER}/iops`]];
  const source = spec.dataSourceRef ?? spec.dataSource;
  const unused = status?.conditions?.find(({ type, status }) => type === 'Unused' && status === 'True');
  return {
    ...summarize(claim, keys),
    phase: status?.phase ?? 'Pending',
    storageClass: storageClassOf(claim),
    volumeName: spec.volumeName,
    bytes: bytesOf(status?.capacity?.storage),
    attributesClass: status?.currentVolumeAttributesClassName,
    annotated: type || iops ? { ...(type && { type }), ...(iops && { iops }) } : undefined,
    owner: ownerOf(claim),
    source: source?.kind === claims.kind ? pathOf({ namespace, ...source }) : undefined,
    unusedSince: timeOf(unused?.lastTransitionTime),
    selectedNode: annotations['volume.kubernetes.io/selected-node'],
    change: changeOf(claim),
  };
}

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
