import type { Tag } from '@aws-sdk/client-ec2';
import { invalid } from './errors.ts';
import { interpolate } from './template/interpolate.ts';

export type Tags = Map<string, string>;

/** All but the last are the EBS CSI driver's tags, which its IAM policy and other tools rely on. */
export const TAG = {
  volumeName: 'CSIVolumeName',
  claimName: 'kubernetes.io/created-for/pvc/name',
  claimNamespace: 'kubernetes.io/created-for/pvc/namespace',
  pvName: 'kubernetes.io/created-for/pv/name',
  managed: 'ebs.csi.aws.com/cluster',
  clusterName: 'ebs.csi.aws.com/cluster-name',
  iopsPerGb: 'ebs.csi.aws.com/IOPSPerGb',
  iopsFollowSize: 'ebs.csi.aws.com/AllowAutoIOPSIncreaseOnModify',
  /** The UID of kube-system, which no two clusters share. */
  clusterUid: 'stowage.dev/cluster-uid',
};

export const clusterTag = (clusterId: string): string => `kubernetes.io/cluster/${clusterId}`;

const RESERVED =
  /^(CSIVolumeName$|CSIVolumeSnapshotName$|kubernetes\.io|ebs\.csi\.aws\.com\/|stowage\.dev\/cluster-uid$|aws:)/;

export const tagsOf = ({ Tags = [] }: { Tags?: Tag[] }): Tags =>
  new Map(Tags.map(({ Key = '', Value = '' }) => [Key, Value]));

/** In order of key, so that a repeated request is the same request. */
export const tagList = (tags: Tags): Tag[] => [...tags.keys()].sort().map((Key) => ({ Key, Value: tags.get(Key) }));

export function userKey(key: string): string {
  if (RESERVED.test(key)) throw invalid(`the tag key ${key} is reserved`);
  if (key.length < 1 || key.length > 128) throw invalid(`the tag key "${key}" must have 1 to 128 characters`);
  return key;
}

export function splitTag(text: string): [key: string, template: string] {
  const at = text.indexOf('=');
  if (at < 0) throw invalid(`the tag "${text}" must have the form key=value`);
  return [text.slice(0, at), text.slice(at + 1)];
}

export function userTag(key: string, template: string, metadata: ReadonlyMap<string, string>): [string, string] {
  const value = interpolate(template, metadata);
  if (value.length > 256) throw invalid(`the value of the tag ${key} is longer than 256 characters`);
  return [userKey(key), value];
}

export function ownTags(name: string, clusterId: string, metadata: ReadonlyMap<string, string>): Tags {
  const all: [string, string | undefined][] = [
    [TAG.volumeName, name],
    [TAG.claimName, metadata.get('csi.storage.k8s.io/pvc/name')],
    [TAG.claimNamespace, metadata.get('csi.storage.k8s.io/pvc/namespace')],
    [TAG.pvName, metadata.get('csi.storage.k8s.io/pv/name')],
    [TAG.managed, 'true'],
  ];
  const ofCluster: [string, string][] = [
    [clusterTag(clusterId), 'owned'],
    [TAG.clusterName, clusterId],
    ['KubernetesCluster', clusterId],
    ['Name', `${clusterId}-dynamic-${name}`],
  ];
  const known = all.filter((tag): tag is [string, string] => tag[1] !== undefined);
  return new Map([...known, ...(clusterId ? ofCluster : [])]);
}
