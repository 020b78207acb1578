import { TAG, type Tags } from './tags.ts';

/** EC2 takes up to 1,000 ids in one CreateTags, and advises fewer. */
const IDS_PER_COMMAND = 200;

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
  return Array.from({ length: Math.ceil(ids.length / IDS_PER_COMMAND) }, (_, index) => {
    const some = ids.slice(index * IDS_PER_COMMAND, (index + 1) * IDS_PER_COMMAND);
    return `aws ec2 create-tags --region ${region} --tags Key=${key},Value=${value} --resources ${some.join(' ')}`;
  });
}
