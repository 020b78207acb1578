import type { Volume, VolumeModification } from '@aws-sdk/client-ec2';
import { BackendError } from '../backend.ts';
import { type Ec2, startOf } from './ec2.ts';
import { fitIopsAsDriver, takesIops, withinIopsCeiling } from './limits.ts';
import { type Attributes, retagged } from './parameters.ts';
import { TAG, tagList, tagsOf } from './tags.ts';

/** What one modification can change. A field that is left out may have any value. */
type VolumeSpec = Pick<Volume, 'Size' | 'VolumeType' | 'Iops' | 'Throughput'>;

/** The volume that one call modifies. */
interface Subject {
  ec2: Ec2;
  id: string;
  deadline: number;
}

interface VolumeState {
  volume: Volume;
  latest: VolumeModification | undefined;
}

function specFor(volume: Volume, attributes: Attributes, size: number): VolumeSpec {
  const present = volume.Size ?? 0;
  const type = attributes.type ?? volume.VolumeType;
  const tags = retagged(tagsOf(volume), attributes);
  const follows = size > present && takesIops(type) && tags.get(TAG.iopsFollowSize) === 'true';
  const perGb = attributes.iopsPerGb ?? (follows ? Number(tags.get(TAG.iopsPerGb)) : 0);
  const final = Math.max(size, present);
  const asked = attributes.iops ?? (perGb > 0 ? perGb * final : undefined);
  return {
    Size: size > present ? size : undefined,
    VolumeType: attributes.type,
    Iops: asked && fitIopsAsDriver(asked, type, final, true),
    Throughput: attributes.throughput,
  };
}

function has(actual: VolumeSpec, { Size = 0, ...exact }: VolumeSpec): boolean {
  const same = ([field, value]: [string, unknown]): boolean =>
    value === undefined || actual[field as keyof VolumeSpec] === value;
  return (actual.Size ?? 0) >= Size && Object.entries(exact).every(same);
}

function targetOf({ TargetSize, TargetVolumeType, TargetIops, TargetThroughput }: VolumeModification): VolumeSpec {
  return { Size: TargetSize, VolumeType: TargetVolumeType, Iops: TargetIops, Throughput: TargetThroughput };
}

async function look({ ec2, id, deadline }: Subject): Promise<VolumeState> {
  const [volume, latest] = await Promise.all([ec2.volume(id, deadline), ec2.latestModification(id, deadline)]);
  return { volume, latest };
}

/** Whether the latest modification is still taking effect, so that the volume's description cannot be compared yet. */
function underWay({ volume, latest }: VolumeState, wanted: VolumeSpec): boolean {
  if (!latest || latest.ModificationState === 'failed') return false;
  return latest.ModificationState === 'modifying' || (has(targetOf(latest), wanted) && !has(volume, wanted));
}

/** EC2's two descriptions can each lag behind the other, so both must show that the modification has taken effect. */
async function awaitEffect(subject: Subject, begun: VolumeModification, wanted: VolumeSpec): Promise<VolumeState> {
  const { ec2, id, deadline } = subject;
  const seen = await ec2.poll(`volume ${id} is still being modified`, deadline, async () => {
    const { volume, latest } = await look(subject);
    const isDone = latest && startOf(latest) >= startOf(begun) && !underWay({ volume, latest }, wanted);
    return isDone ? { volume, latest } : undefined;
  });
  const { ModificationState, StatusMessage = 'no reason given' } = seen.latest;
  if (ModificationState === 'failed') throw new BackendError('Internal', `the modification failed: ${StatusMessage}`);
  return seen;
}

/** EC2 counts a modification that changes nothing against the volume's four a day, so it compares first. */
async function applySpec(subject: Subject, first: VolumeState, wanted: VolumeSpec): Promise<Volume> {
  const { ec2, id, deadline } = subject;
  const { volume, latest } =
    first.latest && underWay(first, wanted) ? await awaitEffect(subject, first.latest, wanted) : first;
  if (has(volume, wanted)) return volume;
  if (latest?.ModificationState === 'optimizing') {
    const why = `volume ${id} is optimizing after its last modification (${latest.Progress ?? 0}% done)`;
    throw new BackendError('FailedPrecondition', why);
  }
  const begun = await ec2.modifyVolume({ VolumeId: id, ...wanted }, deadline);
  const result = await awaitEffect(subject, begun, wanted);
  if (has(result.volume, wanted)) return result.volume;
  throw new BackendError('Internal', `the modification of ${id} ended with other values than were asked for`);
}

/** Gives a volume these attributes and at least `size` GiB, with at most one modification. Returns its size. */
export async function modifyVolume(subject: Subject, attributes: Attributes, size: number): Promise<number> {
  const { ec2, id, deadline } = subject;
  const first = await look(subject);
  const wanted = specFor(first.volume, attributes, size);
  const apply = (Iops: number | undefined): Promise<Volume> => applySpec(subject, first, { ...wanted, Iops });
  const type = wanted.VolumeType ?? first.volume.VolumeType;
  const volume = await withinIopsCeiling(type, wanted.Iops, apply);

  // Tags come last, so that a modification which EC2 finds invalid has changed nothing.
  const before = tagsOf(volume);
  const after = retagged(before, attributes);
  const set = tagList(after).filter(({ Key = '', Value }) => before.get(Key) !== Value);
  const remove = [...before.keys()].filter((key) => !after.has(key)).map((Key) => ({ Key }));
  await ec2.retag(id, set, remove, deadline).catch((error: unknown) => {
    const halfDone = error instanceof BackendError && error.code === 'InvalidArgument';
    throw halfDone ? new BackendError('Internal', error.details) : error;
  });
  return volume.Size ?? 0;
}
