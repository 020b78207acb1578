import {
  DescribeImagesCommand,
  DescribeSnapshotsCommand,
  DescribeVolumesCommand,
  EC2Client,
  type EC2ClientConfig,
} from '@aws-sdk/client-ec2';
import { awsAgents } from '../../../../lib/aws/clients.ts';
import { Ec2Error } from '../../../../lib/backends/ebs/errors.ts';
import { MINUTE, SECOND } from '../../../../lib/clock.ts';
import type { EbsVolume, LabelKeys, Sources } from '../inventory.ts';
import { summarizeEbsSnapshot } from './snapshots.ts';
import { summarizeEbsVolume } from './summarize-ebs.ts';

type Config = EC2ClientConfig & { region: string };

/** Asks one of EC2's Describe actions for a page, and returns what is kept of it. */
type PageReader<Item> = (
  ec2: EC2Client,
  paging: { MaxResults: number; NextToken?: string },
  limit: { abortSignal: AbortSignal },
) => Promise<{ items: Item[]; NextToken?: string }>;

const FIRST_PAGE_TIMEOUT = 30 * SECOND;
const TIMEOUT = 5 * MINUTE;
const PAGE_SIZE = 500;

/** An EC2 that has sent one page is reachable, and gets the time that a large account needs. A page may be empty and not the last. */
async function list<Item>(
  config: Config,
  action: string,
  ask: PageReader<Item>,
  firstPageWithin = FIRST_PAGE_TIMEOUT,
): Promise<Item[]> {
  const ec2 = new EC2Client({ userAgentAppId: 'stowage-cli', maxAttempts: 5, requestHandler: awsAgents(), ...config });
  const deadline = Date.now() + TIMEOUT;
  const kept: Item[] = [];
  let NextToken: string | undefined;
  do {
    const abortSignal = AbortSignal.timeout(NextToken ? Math.max(0, deadline - Date.now()) : firstPageWithin);
    const page = await ask(ec2, { MaxResults: PAGE_SIZE, NextToken }, { abortSignal }).catch((cause: unknown) => {
      const why = abortSignal.aborted ? `${action}: EC2 did not answer in time` : new Ec2Error(action, cause).details;
      throw new Error(`EC2 in ${config.region} could not be read: ${why}`, { cause });
    });
    // A string that the XML parser cut from a page would keep the whole page alive.
    kept.push(...structuredClone(page.items));
    NextToken = page.NextToken;
  } while (NextToken);
  return kept;
}

const byId = <T extends { id: string }>(all: T[]): Map<string, T> => new Map(all.map((each) => [each.id, each]));

/**
 * Lists the volumes that are not being deleted. It asks for those that AWS manages too, which an account may hide, or
 * they would seem to be missing.
 */
export async function listEbs(config: Config, keys: LabelKeys, firstPageWithin?: number): Promise<Sources['ebs']> {
  const ask: PageReader<EbsVolume> = async (ec2, paging, limit) => {
    const command = new DescribeVolumesCommand({ ...paging, IncludeManagedResources: true });
    const { Volumes = [], NextToken } = await ec2.send(command, limit);
    return { items: Volumes.map((volume) => summarizeEbsVolume(volume, keys)), NextToken };
  };
  const volumes = await list(config, 'DescribeVolumes', ask, firstPageWithin);
  return { region: config.region, volumes: byId(volumes.filter(({ state }) => !/^delet(ing|ed)$/.test(state))) };
}

function listSnapshotsOfImages(config: Config): Promise<string[]> {
  return list(config, 'DescribeImages', async (ec2, paging, limit) => {
    const command = new DescribeImagesCommand({ ...paging, Owners: ['self'], IncludeDisabled: true });
    const { Images = [], NextToken } = await ec2.send(command, limit);
    const devices = Images.flatMap(({ BlockDeviceMappings = [] }) => BlockDeviceMappings);
    return { items: devices.flatMap(({ Ebs }) => Ebs?.SnapshotId ?? []), NextToken };
  });
}

/** Lists the snapshots that the account owns. */
export async function listEbsSnapshots(config: Config, keys: LabelKeys): Promise<Sources['ebsSnapshots']> {
  const snapshots = await list(config, 'DescribeSnapshots', async (ec2, paging, limit) => {
    const command = new DescribeSnapshotsCommand({ ...paging, OwnerIds: ['self'] });
    const { Snapshots = [], NextToken } = await ec2.send(command, limit);
    return { items: Snapshots.map((each) => summarizeEbsSnapshot(each, keys)), NextToken };
  });
  // An AMI that was registered from a snapshot leaves no mark on it.
  const mayBeReported = snapshots.some(
    ({ managed, clusterIds, clusterUid }) => !managed && (clusterIds[0] || clusterUid),
  );
  const ofImages = mayBeReported ? await listSnapshotsOfImages(config).catch(() => undefined) : [];
  const inImage = new Set(ofImages);
  return {
    byId: byId(snapshots.map((each) => (inImage.has(each.id) ? { ...each, managed: true } : each))),
    imagesUnread: !ofImages,
  };
}
