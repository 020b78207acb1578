import type { Volume } from '@aws-sdk/client-ec2';
import { PROVISION_ENTRIES } from '../../../lib/api/provision-state.ts';
import { clusterRoleCredentials } from '../../../lib/aws/cluster-role.ts';
import { locationOf, nativeDrivers } from '../../../lib/backends/ebs/location.ts';
import { clusterTag, TAG } from '../../../lib/backends/ebs/tags.ts';
import { MINUTE } from '../../../lib/clock.ts';
import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import type { Owners } from './ownership.ts';
import { originOf, ownedBy, volumeIdOf } from './ownership.ts';

export interface Orphan {
  volumeId: string;
  /** The name that it was provisioned under. */
  name: string;
  /** `namespace/name` of the claim that it was made for, or empty if its tags do not say. */
  claim: string;
  zone: string;
  type: string;
  state: string;
  sizeGiB: number;
  createdAt: number;
  ageMs: number;
}

function rowFor(volume: Volume, now: number): Orphan {
  const { name, claimNamespace, claimName } = originOf(volume);
  const createdAt = Number(volume.CreateTime ?? now);
  return {
    volumeId: volume.VolumeId ?? '',
    name,
    claim: [claimNamespace, claimName].filter(Boolean).join('/'),
    zone: volume.AvailabilityZone ?? '',
    type: volume.VolumeType ?? '',
    state: volume.State ?? '',
    sizeGiB: volume.Size ?? 0,
    createdAt,
    ageMs: Math.max(0, now - createdAt),
  };
}

async function readOwners({ kube, entries }: Cluster): Promise<Owners> {
  const [ledger, waitingClaims] = await Promise.all([
    entries.listAll([PROVISION_ENTRIES]),
    kube.listAs(claims, {}, ({ metadata, spec }) => (spec.volumeName ? undefined : metadata.uid)),
  ]);
  const held = { namespace: TRASH_NAMESPACE, metadataOnly: true };
  const placeholders = await kube.listAs(claims, held, ({ metadata }) => metadata.name);
  return { ledger, waitingClaims, placeholders, handles: await kube.listAs(persistentVolumes, {}, volumeIdOf) };
}

/**
 * The EBS volumes that were provisioned for this cluster and that nothing accounts for, oldest first.
 * It only reads.
 */
export async function findOrphans(cluster: Cluster): Promise<Orphan[]> {
  const { settings, clock } = cluster;
  const [first, ...others] = nativeDrivers(settings);
  const { region, clusterId } = locationOf(cluster.cluster, first, settings.eks);
  const otherIds = others.map((other) => locationOf(cluster.cluster, other, settings.eks).clusterId);
  const { Ec2 } = await import('../../../lib/backends/ebs/ec2.ts');
  const credentials = clusterRoleCredentials(settings.eks, { component: 'cli', region });
  const ec2 = new Ec2({ region, credentials, userAgentAppId: 'stowage-cli', maxAttempts: 5 }, clock);
  const tagKeys = [...new Set([clusterId, ...otherIds, settings.eks?.name ?? clusterId])].map(clusterTag);
  const filters = [
    { Name: 'tag-key', Values: tagKeys },
    { Name: `tag:${TAG.clusterUid}`, Values: [cluster.clusterUid] },
  ];
  const list = async (): Promise<Orphan[]> => {
    // EC2 lists what passes all of a request's filters, so each needs a request of its own.
    const found = await Promise.all(filters.map((filter) => ec2.volumes([filter], clock.now() + 5 * MINUTE)));
    const volumes = [...new Map(found.flat().map((volume) => [volume.VolumeId, volume])).values()];
    // The nodes' own disks have the cluster's tag too, but no provisioned name.
    return volumes.map((volume) => rowFor(volume, clock.now())).filter(({ name }) => name);
  };

  const volumes = await list();
  const isOwned = ownedBy(await readOwners(cluster));
  const suspects = new Set(
    volumes.filter(({ volumeId, name }) => !isOwned(volumeId, name)).map(({ volumeId }) => volumeId),
  );
  if (suspects.size === 0) return [];
  // A volume that was deleted meanwhile has lost its PV too.
  return (await list()).filter(({ volumeId }) => suspects.has(volumeId)).sort((a, b) => a.createdAt - b.createdAt);
}
