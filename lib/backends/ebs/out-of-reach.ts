import { BackendError, type ContentSource } from '../backend.ts';
import type { Ec2 } from './ec2.ts';
import { Ec2Error } from './errors.ts';
import type { Owner } from './owner.ts';
import { isInReach, otherClusterOf, reachTag, tagCommands } from './reach.ts';
import { type Tags, tagsOf } from './tags.ts';

async function readTags(ec2: Ec2, subject: ContentSource, deadline: number): Promise<Tags | undefined> {
  if ('volume' in subject) return tagsOf(await ec2.volume(subject.volume, deadline));
  const { Snapshots } = await ec2.send('DescribeSnapshots', { SnapshotIds: [subject.snapshot] }, deadline);
  return Snapshots?.[0] && tagsOf(Snapshots[0]);
}

/**
 * For `.catch`. EC2 does not say why it denies a call, so this looks whether the subject lacks the cluster's tag, and
 * then throws an error that says how to add it. That error is about one volume, and so no sign of an outage. The
 * subject is the volume that the call is about, or the source of a new one.
 */
export function explainingDenial(
  ec2: Ec2,
  { clusterId }: Owner,
  subject: ContentSource | undefined,
  deadline: number,
): (error: unknown) => Promise<never> {
  return async (error) => {
    if (!subject || !(error instanceof Ec2Error && error.reason === 'UnauthorizedOperation')) throw error;
    const tags = await readTags(ec2, subject, deadline).catch(() => undefined);
    if (!tags || isInReach(tags, clusterId)) throw error;
    const [kind, id] = 'volume' in subject ? ['volume', subject.volume] : ['snapshot', subject.snapshot];
    const other = otherClusterOf(tags, clusterId);
    const cause = other
      ? `its tag ${reachTag(clusterId)[0]} gives it to the cluster ${other}. If it is this cluster's`
      : `it lacks the tag ${reachTag(clusterId).join('=')}. To add it`;
    const [command] = tagCommands([id], clusterId, await ec2.region());
    throw new BackendError('PermissionDenied', `Stowage may not use the ${kind} ${id}: ${cause}, run: ${command}`);
  };
}
