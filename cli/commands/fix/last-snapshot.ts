import { CreateSnapshotCommand, DescribeSnapshotsCommand, type EC2Client, type Volume } from '@aws-sdk/client-ec2';
import { TAG, type Tags, tagList, tagsOf } from '../../../lib/backends/ebs/tags.ts';
import { type Clock, SECOND } from '../../../lib/clock.ts';
import { backoffDelay } from '../../../lib/runtime/backoff.ts';
import { LAST_SNAPSHOT_OF } from '../audit/snapshots.ts';

/** A snapshot's tag that names the finding for which its volume was deleted. A repeated command finds the snapshot by it. */
const FINDING = 'stowage.dev/finding';

const MOST_TAGS = 50;
const LONGEST_DESCRIPTION = 255;
const POLLING = { start: SECOND / 2, max: 15 * SECOND };
/** EC2 takes one snapshot of a volume in this time. */
const BETWEEN_SNAPSHOTS = 15 * SECOND;

/** Whose data a snapshot has. */
interface Provenance {
  finding: string;
  context: string;
  clusterUid?: string;
  /** The PV's last claim, which need not be the one that the volume was made for. */
  claim?: { namespace: string; name: string };
}

/** `aws:` tags cannot be set. If the rest are too many, Kubernetes' and Stowage's are kept. */
function lastSnapshotTags(volume: Volume, { finding, clusterUid, claim }: Provenance): Tags {
  const ours: [string, string | undefined][] = [
    [LAST_SNAPSHOT_OF, volume.VolumeId],
    [FINDING, finding],
    [TAG.clusterUid, clusterUid],
    [TAG.claimNamespace, claim?.namespace],
    [TAG.claimName, claim?.name],
  ];
  const all = [...new Map([...tagsOf(volume), ...ours.filter((tag): tag is [string, string] => Boolean(tag[1]))])];
  const rank = ([key]: [string, string]): number => (/kubernetes|csi|stowage/i.test(key) ? 0 : 1);
  const allowed = all.filter(([key]) => !key.toLowerCase().startsWith('aws:'));
  return new Map(allowed.toSorted((a, b) => rank(a) - rank(b)).slice(0, MOST_TAGS));
}

/**
 * Begins a snapshot, even if an earlier run took one: EC2 does not say whether the volume was written to since.
 * Snapshots of one volume share their blocks, so a second one costs nothing if it was not.
 */
export async function beginSnapshot(ec2: EC2Client, clock: Clock, volume: Volume, whose: Provenance): Promise<string> {
  const tags = lastSnapshotTags(volume, whose);
  const claim = tags.has(TAG.claimName) ? `, the claim ${tags.get(TAG.claimNamespace)}/${tags.get(TAG.claimName)}` : '';
  const description = `Last copy of ${volume.VolumeId}${claim}, of the cluster ${whose.context}`;
  const input = {
    VolumeId: volume.VolumeId,
    Description: description.slice(0, LONGEST_DESCRIPTION),
    TagSpecifications: [{ ResourceType: 'snapshot' as const, Tags: tagList(tags) }],
  };
  const { SnapshotId = '' } = await ec2.send(new CreateSnapshotCommand(input)).catch(async (error: Error) => {
    if (error.name !== 'SnapshotCreationPerVolumeRateExceeded') throw error;
    await clock.sleep(BETWEEN_SNAPSHOTS);
    return ec2.send(new CreateSnapshotCommand(input));
  });
  return SnapshotId;
}

/** A large volume takes hours, so there is no time limit. `meanwhile` runs after each look, and may throw. */
export async function awaitSnapshot(
  ec2: EC2Client,
  clock: Clock,
  id: string,
  meanwhile: (progress: string) => Promise<void>,
): Promise<void> {
  for (let looks = 1; ; looks++) {
    const { Snapshots: [snapshot] = [] } = await ec2.send(
      new DescribeSnapshotsCommand({ Filters: [{ Name: 'snapshot-id', Values: [id] }] }),
    );
    if (snapshot?.State === 'completed') return;
    // EC2 may take a moment to show a new snapshot.
    if (snapshot ? snapshot.State !== 'pending' : looks > 6)
      throw new Error(`The snapshot ${id} has failed, so the volume stays: ${snapshot?.StateMessage ?? 'it is gone'}`);
    await meanwhile(snapshot?.Progress || '0%');
    await clock.sleep(backoffDelay(POLLING, looks, 0));
  }
}

/** The newest complete snapshot that was taken for a finding. */
export async function lastSnapshotFor(ec2: EC2Client, finding: string): Promise<string | undefined> {
  const Filters = [
    { Name: `tag:${FINDING}`, Values: [finding] },
    { Name: 'status', Values: ['completed'] },
  ];
  const { Snapshots = [] } = await ec2.send(new DescribeSnapshotsCommand({ OwnerIds: ['self'], Filters }));
  return Snapshots.toSorted((a, b) => Number(a.StartTime) - Number(b.StartTime)).at(-1)?.SnapshotId;
}
