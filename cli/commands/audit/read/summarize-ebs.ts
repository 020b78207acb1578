import type { Volume } from '@aws-sdk/client-ec2';
import { clusterTag, TAG, tagsOf } from '../../../../lib/backends/ebs/tags.ts';
import { type EbsVolume, type LabelKeys, pickLabels, type Tagged } from '../inventory.ts';
import { AUDIT_IGNORE, parseIgnored } from '../marks.ts';

export function summarizeTags(tagged: Pick<Volume, 'Tags'>, keys: LabelKeys): Tagged {
  const tags = tagsOf(tagged);
  const inKeys = [...tags.keys()]
    .filter((key) => key.startsWith(clusterTag('')))
    .map((key) => key.slice(clusterTag('').length));
  const inValues = [TAG.clusterName, 'KubernetesCluster', 'eks:eks-cluster-name'].flatMap((key) => tags.get(key) ?? []);
  return {
    name: tags.get(TAG.volumeName) ?? tags.get(TAG.pvName) ?? '',
    claimNamespace: tags.get(TAG.claimNamespace) ?? '',
    claimName: tags.get(TAG.claimName) ?? '',
    clusterIds: [...new Set([...inKeys, ...inValues])],
    clusterUid: tags.get(TAG.clusterUid),
    labels: pickLabels(Object.fromEntries(tags), keys),
    ignored: parseIgnored(tags.get(AUDIT_IGNORE)),
  };
}

export function summarizeEbsVolume(volume: Volume, keys: LabelKeys): EbsVolume {
  return {
    ...summarizeTags(volume, keys),
    id: volume.VolumeId ?? '',
    type: volume.VolumeType ?? '',
    sizeGiB: volume.Size ?? 0,
    iops: volume.Iops,
    throughput: volume.Throughput,
    state: volume.State ?? '',
    createdAt: volume.CreateTime?.getTime(),
    instances: (volume.Attachments ?? []).map(({ InstanceId = '' }) => InstanceId),
    multiAttach: volume.MultiAttachEnabled ?? false,
    managedBy: volume.Operator?.Managed ? (volume.Operator.Principal ?? 'an AWS service') : undefined,
  };
}
