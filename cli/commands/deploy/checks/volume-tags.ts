import { EC2Client, paginateDescribeSnapshots, paginateDescribeVolumes } from '@aws-sdk/client-ec2';
import { ebsLocations } from '../../../../deploy/stack/functions.ts';
import { volumeTagOutput } from '../../../../deploy/stack/stack.ts';
import { clusterRoleCredentials } from '../../../../lib/aws/credentials.ts';
import { readAwsSecret } from '../../../../lib/aws/secrets-manager.ts';
import { isInReach, otherClusterOf, reachTag, tagCommands } from '../../../../lib/backends/ebs/reach.ts';
import { clusterTag, type Tags, tagsOf } from '../../../../lib/backends/ebs/tags.ts';
import { EBS_DRIVER } from '../../../../lib/config/driver.ts';
import type { ClusterSettings } from '../../../../lib/config/schema.ts';
import { errorMessage } from '../../../../lib/errors.ts';
import { type CheckResult, fault, warning } from '../../../../lib/health/check.ts';
import { Kube } from '../../../../lib/kube/client.ts';
import { eksCredentials } from '../../../../lib/kube/eks.ts';
import { credentialsOf, loadKubeconfig } from '../../../../lib/kube/kubeconfig.ts';
import { persistentVolumes, snapshotContents } from '../../../../lib/kube/resources.ts';
import { Connection, type Credentials } from '../../../../lib/kube/transport.ts';
import { listNames } from '../../../../lib/list-names.ts';
import { driverOf } from '../../../../lib/volumes/identity.ts';
import { volumeIdOf } from '../../audit/ownership.ts';
import { summarizeTags } from '../../audit/read/summarize-ebs.ts';
import { clientOptions, type FoundStack } from '../aws-stack.ts';
import type { Plan } from '../plan.ts';
import { orWarn } from './result.ts';

/** A cluster whose EBS volumes the functions serve. */
interface NativeCluster {
  name: string;
  settings: ClusterSettings;
  region: string;
  clusterId: string;
}

/** The tags of volumes or snapshots, by their ids. */
type TagsById = ReadonlyMap<string, Tags>;

export const nativeClusters = ({ config, region: stackRegion }: Plan): NativeCluster[] =>
  [...config.clusters].flatMap(([name, settings]) =>
    ebsLocations(settings).map(({ region = stackRegion, clusterId }) => ({ name, settings, region, clusterId })),
  );

export const judgeClusterIds = (plan: Plan): CheckResult[] =>
  nativeClusters(plan)
    .filter(({ clusterId }) => !clusterId)
    .map(({ name, region }) =>
      warning(
        `"${name}" has an empty clusterId, so the roles may delete, modify and clone every cluster's EBS volumes in ${region}`,
        "Set the driver's --k8s-tag-cluster-id and clusterId to a name that is unique in the account",
      ),
    );

/** False on a first deploy for a driver with sidecars: Stowage serves it only after `stowage adopt`, which checks the tags. */
export const mayServeAtOnce = ({ settings }: NativeCluster, stack: FoundStack | undefined): boolean =>
  Boolean(stack?.holdsLedger) || !settings.drivers.get(EBS_DRIVER)?.sidecars;

/** Whether this deploy changes the tag that limits the IAM roles, so that they may lose volumes which they serve now. */
function changesReach({ name: cluster, settings }: NativeCluster, stack: FoundStack | undefined): boolean {
  const { name, value } = volumeTagOutput(cluster, settings);
  const deployed = stack?.Outputs?.find(({ OutputKey }) => OutputKey === name)?.OutputValue;
  return Boolean(stack?.holdsLedger) && deployed !== value;
}

const LOSSES = { volume: 'delete, expand, modify or clone', snapshot: 'restore' };

/**
 * `outOfReach` are the cluster's volumes or snapshots that lack its tag. One that is tagged for another cluster only
 * warns, and is left out of the commands, since retagging would take it from that cluster.
 */
function judgeReach(
  { name, region, clusterId }: NativeCluster,
  kind: keyof typeof LOSSES,
  outOfReach: TagsById,
  { refuses }: { refuses: boolean },
): CheckResult[] {
  const [key, value] = reachTag(clusterId);
  const claimed = [...outOfReach].flatMap(([id, tags]) => {
    const other = otherClusterOf(tags, clusterId);
    return other ? `${id} (${other})` : [];
  });
  const untagged = [...outOfReach].flatMap(([id, tags]) => (otherClusterOf(tags, clusterId) ? [] : id));
  const loss = (ids: string[]): string =>
    `the roles could not ${LOSSES[kind]} ${ids.length} ${kind}${ids.length === 1 ? '' : 's'} of "${name}"`;
  const results: CheckResult[] = [];
  if (untagged.length > 0) {
    const commands = tagCommands(untagged.toSorted(), clusterId, region).map((command) => `  ${command}`);
    const fix = ['Run:', ...commands, "Use credentials for the cluster's account"].join('\n  ');
    results.push((refuses ? fault : warning)(`${loss(untagged)}, for lack of the tag ${key}=${value}`, fix));
  }
  if (claimed.length > 0) {
    const detail = `${loss(claimed)}, whose tag ${key} names another cluster: ${listNames(claimed)}`;
    results.push(warning(detail, `Unless that cluster still uses them, set the tag to ${value}`));
  }
  return results;
}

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

/** `all` lack the cluster's tag, whoever uses them. `hinted` have the tags that an older driver gave the cluster's volumes. */
async function volumesOutOfReach(client: EC2Client, clusterId: string): Promise<{ all: TagsById; hinted: TagsById }> {
  const [all, hinted] = [new Map<string, Tags>(), new Map<string, Tags>()];
  for await (const { Volumes = [] } of paginateDescribeVolumes({ client, pageSize: PAGE_SIZE }, {})) {
    for (const volume of Volumes) {
      const [id, tags] = [volume.VolumeId ?? '', tagsOf(volume)];
      if (isInReach(tags, clusterId)) continue;
      all.set(id, tags);
      if (tags.has(clusterTag(clusterId)) && summarizeTags(volume, []).name) hinted.set(id, tags);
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
  // Even a node's root disk is among these, so if there are none, the cluster has no nodes and need not be asked.
  if (all.size === 0) return [];

  let connection: Connection | undefined;
  try {
    connection = new Connection(await logIn(settings, plan));
    const kube = new Kube(connection.transport);
    const ids = new Set(
      await kube.listAs(persistentVolumes, {}, (pv) =>
        settings.drivers.get(driverOf(pv))?.native ? volumeIdOf(pv) : undefined,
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
