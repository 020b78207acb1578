import { EC2Client, paginateDescribeSnapshots, paginateDescribeVolumes } from '@aws-sdk/client-ec2';
import { clusterRoleCredentials } from '../../../../lib/aws/credentials.ts';
import { readAwsSecret } from '../../../../lib/aws/secrets-manager.ts';
import { isInReach } from '../../../../lib/backends/ebs/reach.ts';
import { clusterTag, type Tags, tagsOf } from '../../../../lib/backends/ebs/tags.ts';
import { errorMessage } from '../../../../lib/errors.ts';
import { type CheckResult, warning } from '../../../../lib/health/check.ts';
import { Kube } from '../../../../lib/kube/client.ts';
import { eksCredentials } from '../../../../lib/kube/eks.ts';
import { credentialsOf, loadKubeconfig } from '../../../../lib/kube/kubeconfig.ts';
import { persistentVolumes, snapshotContents } from '../../../../lib/kube/resources.ts';
import { Connection, type Credentials } from '../../../../lib/kube/transport.ts';
import { driverOf } from '../../../../lib/volumes/identity.ts';
import { originOf, volumeIdOf } from '../../audit/ownership.ts';
import { clientOptions, type FoundStack } from '../aws-stack.ts';
import type { Plan } from '../plan.ts';
import { orWarn } from './result.ts';
import { changesReach, judgeReach, type NativeCluster, type TagsById } from './volume-tags.ts';

const PAGE_SIZE = 500;
/** EC2's limit for one filter. */
const VALUES_PER_FILTER = 200;

function openEc2({ settings, region }: NativeCluster): EC2Client {
  const options = clientOptions(region);
  const assumed = clusterRoleCredentials(settings.eks, { component: 'cli', region });
  return new EC2Client({ ...options, credentials: assumed ?? options.credentials });
}

/** As the functions log in, but under the deployer's own identity in AWS. */
async function logIn(
  { eks, kubeconfigSecret: origin = '' }: NativeCluster['settings'],
  plan: Plan,
): Promise<Credentials> {
  if (eks) return eksCredentials({ ...eks, region: eks.region ?? plan.region }, 'cli');
  return credentialsOf(loadKubeconfig({ text: await readAwsSecret(origin, 'cli', plan.region), origin }));
}

/** The region's, whoever uses them. `hinted` are those that an older driver or the in-tree plugin made for the cluster. */
async function volumesOutOfReach(client: EC2Client, clusterId: string): Promise<{ all: TagsById; hinted: TagsById }> {
  const [all, hinted] = [new Map<string, Tags>(), new Map<string, Tags>()];
  for await (const { Volumes = [] } of paginateDescribeVolumes({ client, pageSize: PAGE_SIZE }, {})) {
    for (const volume of Volumes) {
      const [id, tags] = [volume.VolumeId ?? '', tagsOf(volume)];
      if (isInReach(tags, clusterId)) continue;
      all.set(id, tags);
      if (tags.has(clusterTag(clusterId)) && originOf(volume).name) hinted.set(id, tags);
    }
  }
  return { all, hinted };
}

/** The ids go in a filter, since one that is gone would fail a request that lists them. */
async function snapshotsOutOfReach(
  client: EC2Client,
  kube: Kube,
  { settings, clusterId }: NativeCluster,
): Promise<TagsById> {
  const ids = await kube.listAs(snapshotContents, {}, ({ spec, status }) =>
    settings.drivers.get(spec.driver)?.native ? (status?.snapshotHandle ?? spec.source?.snapshotHandle) : undefined,
  );
  const found = new Map<string, Tags>();
  for (let start = 0; start < ids.length; start += VALUES_PER_FILTER) {
    const Filters = [{ Name: 'snapshot-id', Values: ids.slice(start, start + VALUES_PER_FILTER) }];
    for await (const { Snapshots = [] } of paginateDescribeSnapshots({ client }, { Filters })) {
      for (const each of Snapshots) found.set(each.SnapshotId ?? '', tagsOf(each));
    }
  }
  return new Map([...found].filter(([, tags]) => !isInReach(tags, clusterId)));
}

/** Finds the cluster's volumes and snapshots that the new roles would not reach. */
export async function checkReach(
  plan: Plan,
  cluster: NativeCluster,
  stack: FoundStack | undefined,
): Promise<CheckResult[]> {
  const { name, settings, clusterId } = cluster;
  const ec2 = openEc2(cluster);
  const refuses = changesReach(cluster, stack);
  const { all, hinted } = await volumesOutOfReach(ec2, clusterId);
  // Even a node's own disk is among these, so without any there is no cluster at work to ask.
  if (all.size === 0) return [];

  let connection: Connection | undefined;
  try {
    connection = new Connection(await logIn(settings, plan));
    const kube = new Kube(connection.transport);
    const ids = new Set(
      await kube.listAs(persistentVolumes, {}, (pv) =>
        settings.drivers.get(driverOf(pv) ?? '')?.native ? volumeIdOf(pv) : undefined,
      ),
    );
    const snapshots = await orWarn(`the tags of the snapshots of "${name}"`, async () =>
      judgeReach(cluster, 'snapshot', await snapshotsOutOfReach(ec2, kube, cluster), { refuses: false }),
    );
    const ofPvs = new Map([...all].filter(([id]) => ids.has(id)));
    return [...judgeReach(cluster, 'volume', ofPvs, { refuses }), ...snapshots];
  } catch (error) {
    const detail = `the PVs of "${name}" could not be listed, so its volumes were found only by the tag ${clusterTag(clusterId)}: ${errorMessage(error)}`;
    const fix = 'Tag any others as docs/reference/ebs.md shows, or deploy as someone who may list PVs';
    return [...judgeReach(cluster, 'volume', hinted, { refuses }), warning(detail, fix)];
  } finally {
    connection?.close();
  }
}
