import { TAG, type Tags } from './tags.ts';

/** The most values that EC2 takes in one request's filters. CreateTags takes up to 1,000 ids, and advises fewer. */
export const IDS_PER_REQUEST = 200;

export const batchesOf = (ids: readonly string[]): string[][] => [
  ...Map.groupBy(ids, (_, index) => Math.floor(index / IDS_PER_REQUEST)).values(),
];

/**
 * The one tag by which Stowage's roles may delete, modify or clone a volume, or restore a snapshot. Without a cluster
 * id it is the tag that the EBS CSI driver gives the volumes of every cluster.
 */
export const reachTag = (clusterId: string): [key: string, value: string] =>
  clusterId ? [TAG.clusterName, clusterId] : [TAG.managed, 'true'];

/** Whether the roles of the cluster `clusterId` may act on a volume or a snapshot in its region that has these tags. */
export function isInReach(tags: Tags, clusterId: string): boolean {
  const [key, value] = reachTag(clusterId);
  return tags.get(key) === value;
}

/** The other cluster that a volume's tag names, if any. Retagging the volume would take it from that cluster's roles. */
export function otherClusterOf(tags: Tags, clusterId: string): string | undefined {
  return clusterId && !isInReach(tags, clusterId) ? tags.get(TAG.clusterName) : undefined;
}

/**
 * The commands that give volumes or snapshots the tag that Stowage's roles need. The ids must be ones that EC2 knows,
 * since nothing is quoted.
 */
export function tagCommands(ids: readonly string[], clusterId: string, region: string): string[] {
  const [key, value] = reachTag(clusterId);
  const command = `aws ec2 create-tags --region ${region} --tags Key=${key},Value=${value} --resources`;
  return batchesOf(ids).map((some) => `${command} ${some.join(' ')}`);
}
