import { KEEP_DELETED } from '../../../../functions/trash/api.ts';
import type { Parameters } from '../../../../lib/backends/backend.ts';
import { IN_TREE_EBS } from '../../../../lib/backends/migration.ts';
import { EBS_DRIVER } from '../../../../lib/config/driver.ts';
import type {
  KubeObject,
  StorageClass,
  VolumeAttachment,
  VolumeAttributesClass,
} from '../../../../lib/kube/objects.ts';
import { parseBytes } from '../../../../lib/kube/quantity.ts';
import type { AttachmentSummary, ClassSummary, Owner, Summary, Time } from '../inventory.ts';
import { type LabelKeys, pickLabels } from '../labels.ts';
import { ignoredOf, keepMarkOf } from '../marks.ts';

export const timeOf = (text: string | undefined): Time => (text ? Date.parse(text) : undefined);
export const bytesOf = (quantity: string | undefined): number | undefined =>
  quantity === undefined ? undefined : Number(parseBytes(quantity));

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
