import type { EC2ClientConfig } from '@aws-sdk/client-ec2';
import { PROVISION_ENTRIES } from '../../../../functions/pv-save/api.ts';
import { clusterRoleCredentials } from '../../../../lib/aws/credentials.ts';
import { volumeLocations } from '../../../../lib/backends/ebs/location.ts';
import { regionOf, zoneOf } from '../../../../lib/backends/ebs/zones.ts';
import { isEnabled } from '../../../../lib/config/schema.ts';
import { errorMessage, InputError } from '../../../../lib/errors.ts';
import type { Kube } from '../../../../lib/kube/client.ts';
import { KubeError, NoAnswerError } from '../../../../lib/kube/errors.ts';
import type { KubeObject } from '../../../../lib/kube/objects.ts';
import { nodes, persistentVolumes, type Resource } from '../../../../lib/kube/resources.ts';
import { awsAccess, NotInstalledError } from '../../../target/deployment.ts';
import { type Access, type Target, targetOf } from '../../../target/target.ts';
import { flagsOf } from '../../adoption/flags.ts';
import { readSidecarPods } from '../../adoption/sidecar-pods.ts';
import { isEbs, type LabelKeys, type Sources } from '../inventory.ts';
import { summarizePv } from './summarize.ts';

/** A cluster's surroundings: its AWS region, its name in EBS tags, and Stowage's deployment if it has one. */
export interface Site {
  /** What the cluster is known to be called in EBS tags, and how that is known. */
  clusterIds: Map<string, string>;
  installation?: Target;
  /** Stowage's settings could not be read, and are not known to be absent. */
  mayBeInstalled: boolean;
  hasTrash: boolean;
  notes: string[];
  /** Throws if AWS is not to be called, or the region is not known. */
  ec2Config(): EC2ClientConfig & { region: string };
  readEbs(keys: LabelKeys): Promise<Sources['ebs']>;
  readEbsSnapshots(keys: LabelKeys): Promise<Sources['ebsSnapshots']>;
  readLedger(): Promise<Sources['ledger']>;
}

export interface SiteOptions {
  aws: boolean;
  region?: string;
  clusterId?: string;
}

/** `aws eks update-kubeconfig` names a cluster by its ARN, and eksctl `NAME.REGION.eksctl.io`. */
function eksIn(cluster: string): { name?: string; region?: string } {
  const match =
    /^arn:[^:]+:eks:(?<region>[a-z0-9-]+):\d+:cluster\/(?<name>.+)$/.exec(cluster) ??
    /^(?<name>[^.]+)\.(?<region>[a-z0-9-]+)\.eksctl\.io$/.exec(cluster);
  return match?.groups ?? {};
}

async function firstOf<T extends KubeObject>(kube: Kube, kind: Resource<T>): Promise<T[]> {
  for await (const { items } of kube.pages(kind, { metadataOnly: kind === nodes })) return items;
  return [];
}

/** These are only hints, so one that cannot be read is passed over. */
async function regionInCluster(kube: Kube): Promise<string | undefined> {
  const someNodes = await firstOf(kube, nodes).catch(() => []);
  const ofNode = someNodes.map(({ metadata }) => regionOf(zoneOf(metadata.labels ?? {}) ?? '')).find(Boolean);
  if (ofNode) return ofNode;
  const somePvs = await firstOf(kube, persistentVolumes).catch(() => []);
  return somePvs.map((pv) => summarizePv(pv, [])).find((pv) => isEbs(pv) && pv.region)?.region;
}

async function clusterIdOfDriver(kube: Kube): Promise<string | undefined> {
  const controllers = await readSidecarPods(kube, 'kube-system').catch(() => []);
  const plugin = controllers.flatMap(({ spec }) => spec.containers).find(({ name }) => name === 'ebs-plugin');
  const id = plugin && flagsOf(plugin).get('k8s-tag-cluster-id');
  return id?.includes('$(') ? undefined : id;
}

export async function openSite(access: Access, options: SiteOptions): Promise<Site> {
  const notes: string[] = [];
  let ledgerProblem: unknown;
  let mayBeInstalled = false;
  const installation = await targetOf(access).catch((error: unknown) => {
    if (error instanceof NoAnswerError) throw error;
    mayBeInstalled = !(error instanceof NotInstalledError);
    if (error instanceof KubeError) notes.push(`It is not known whether Stowage is installed: ${error.message}`);
    else if (!(error instanceof NotInstalledError)) ledgerProblem = error;
    return undefined;
  });

  const eks = eksIn(access.kubeconfigCluster);
  const settings = installation?.settings;
  const locations = settings ? volumeLocations(settings) : [];
  const native = settings?.drivers.values().find((driver) => driver.native);
  const ids: [string | undefined, string][] = [
    [eks.name, 'the kubeconfig'],
    [await clusterIdOfDriver(access.kube), "the EBS driver's --k8s-tag-cluster-id"],
    [settings?.eks?.name, "Stowage's settings"],
    // Under the driver name `ebs.stowage.dev`, a cluster without an id tagged its volumes with the cluster's name.
    [native && (native.clusterId ?? settings?.eks?.name ?? installation?.cluster), "Stowage's settings"],
  ];
  const known = options.clusterId ? [[options.clusterId, '--cluster-id']] : ids;
  const region =
    options.region ??
    eks.region ??
    locations[0]?.region ??
    (await regionInCluster(access.kube)) ??
    process.env.AWS_REGION ??
    process.env.AWS_DEFAULT_REGION;

  const ec2Config: Site['ec2Config'] = () => {
    if (!options.aws) throw new InputError('--no-aws was given');
    if (!region) throw new InputError('nothing shows that the cluster is on AWS. If it is, give --region');
    const { endpoint, credentials: own } = awsAccess('EC2');
    const assumed = clusterRoleCredentials(settings?.eks, { component: 'cli', region, credentials: own });
    return { region, endpoint, credentials: assumed ?? own };
  };

  return {
    hasTrash: Boolean(settings && isEnabled(settings, 'trash')),
    clusterIds: new Map(known.filter((pair): pair is [string, string] => Boolean(pair[0]))),
    installation,
    mayBeInstalled,
    notes,
    ec2Config,
    readEbs: async (keys) => (await import('./ebs.ts')).listEbs(ec2Config(), keys),
    readEbsSnapshots: async (keys) => (await import('./ebs.ts')).listEbsSnapshots(ec2Config(), keys),
    async readLedger() {
      if (!options.aws) throw new InputError('--no-aws was given');
      if (ledgerProblem) throw ledgerProblem;
      const listing = await installation?.entries.listAll([PROVISION_ENTRIES]).catch((cause: unknown) => {
        throw new Error(`Stowage's ledger could not be read: ${errorMessage(cause)}`, { cause });
      });
      return { listing, unknown: mayBeInstalled };
    },
  };
}
