import type { CreateVolumeRequest, Volume as Ec2Volume } from '@aws-sdk/client-ec2';
import type { CreateRequest, Parameters, Volume, VolumeCapability } from '../backend.ts';
import { invalid } from './errors.ts';
import { fitIopsAsDriver, GIB, MULTI_ATTACH_TYPES, mayResultFrom, wholeGib } from './limits.ts';
import { clientTokenFor, type Owner } from './owner.ts';
import { type Attributes, attributesOf, CaseInsensitiveParameters, retagged } from './parameters.ts';
import { placementFor, segmentOf } from './placement.ts';
import { ownTags, tagList, userTag } from './tags.ts';

/** What EC2 is asked for, and what the node driver is told through the PV. */
interface CreateInput {
  input: CreateVolumeRequest;
  context: Parameters;
}

/** Stands in for a claim's request where no volume is made. */
export const EXAMPLE_REQUEST: CreateRequest = {
  name: 'pvc-example',
  bytes: String(GIB),
  usages: [{ accessMode: 'SINGLE_NODE_WRITER', mount: { fsType: 'ext4', mountFlags: [] } }],
  parameters: {},
  mutableParameters: {},
};

/** Each formatting option, with the file systems that take it. */
const FORMATTING: Record<string, string[]> = {
  blocksize: ['ext3', 'ext4', 'xfs'],
  inodesize: ['ext3', 'ext4', 'xfs'],
  bytesperinode: ['ext3', 'ext4'],
  numberofinodes: ['ext3', 'ext4'],
  ext4bigalloc: ['ext4'],
  ext4clustersize: ['ext4'],
  ext4encryptionsupport: ['ext4'],
};
const NODE_FLAGS = ['ext4bigalloc', 'ext4encryptionsupport', 'blockattachuntilinitialized'];
const FOR_THE_NODE = [...Object.keys(FORMATTING), 'blockattachuntilinitialized'];
const AT_CREATION = ['encrypted', 'kmskeyid', 'allowautoiopspergbincrease', 'volumeinitializationrate'];
const IGNORED = ['fstype', 'blockexpress'];

function contextOf(given: CaseInsensitiveParameters, usages: VolumeCapability[]): Parameters {
  const context: Parameters = {};
  for (const key of FOR_THE_NODE) {
    const value = NODE_FLAGS.includes(key) ? given.flag(key) && 'true' : given.get(key);
    if (!value) continue;
    // The node passes these to mkfs.
    if (!/^[a-zA-Z0-9]+$/.test(value)) throw invalid(`${key} must be letters and digits, not "${value}"`);
    const fits = ({ mount }: VolumeCapability): boolean =>
      Boolean(mount && FORMATTING[key]?.includes(mount.fsType || 'ext4'));
    if (FORMATTING[key] && !usages.every(fits)) throw invalid(`${key} is only for ${FORMATTING[key].join(', ')}`);
    context[key] = value;
  }
  if (context.ext4clustersize && !context.ext4bigalloc) throw invalid('ext4ClusterSize needs ext4BigAlloc');
  return context;
}

function needsMultiAttach(usages: VolumeCapability[], type: string): boolean {
  const shared = usages.filter(({ accessMode }) => accessMode !== 'SINGLE_NODE_WRITER');
  const isOffered = ({ accessMode, mount }: VolumeCapability): boolean =>
    accessMode === 'MULTI_NODE_MULTI_WRITER' && !mount && MULTI_ATTACH_TYPES.includes(type);
  if (!shared.every(isOffered))
    throw invalid('EBS offers ReadWriteOnce, ReadWriteOncePod, and ReadWriteMany for block volumes of io2 or io2a');
  return shared.length > 0;
}

/** A VolumeAttributesClass that gives IOPS in either way replaces the StorageClass's. */
function askedIops(base: Attributes, overlay: Attributes, size: number): number | undefined {
  const { iops, iopsPerGb } = overlay.iops || overlay.iopsPerGb ? overlay : base;
  return iops ?? (iopsPerGb && iopsPerGb * size);
}

function contentOf({ source }: CreateRequest, given: CaseInsensitiveParameters): CreateVolumeRequest {
  const SnapshotId = source && 'snapshot' in source ? source.snapshot : undefined;
  if (source && !SnapshotId && given.flag('encrypted') === false) throw invalid('a clone cannot have encrypted: false');
  return { SnapshotId, VolumeInitializationRate: given.count('volumeinitializationrate') };
}

/** The same request always gives the same input, which is what makes the client token hold. */
export function createInputFor(request: CreateRequest, { clusterId, extraTags }: Owner): CreateInput {
  const { name, usages } = request;
  const given = new CaseInsensitiveParameters(request.parameters, [...AT_CREATION, ...FOR_THE_NODE, ...IGNORED]);
  const base = attributesOf(given);
  const overlay = attributesOf(new CaseInsensitiveParameters(request.mutableParameters), given);
  const type = overlay.type ?? base.type ?? 'gp3';
  const size = wholeGib(BigInt(request.bytes));

  const extra = Object.entries(extraTags).map(([key, template]) => userTag(key, template, given));
  const tags = new Map([...retagged(retagged(ownTags(name, clusterId, given), base), overlay), ...extra]);
  const KmsKeyId = given.get('kmskeyid') || undefined;
  const raise = Boolean(overlay.iopsPerGb || given.flag('allowautoiopspergbincrease'));
  const asked = askedIops(base, overlay, size);

  const input: CreateVolumeRequest = {
    ...placementFor(request),
    ClientToken: clientTokenFor(request),
    Size: size,
    VolumeType: type,
    Iops: asked && fitIopsAsDriver(asked, type, size, raise),
    Throughput: overlay.throughput ?? base.throughput,
    // The EBS CSI driver sends `false` explicitly. EC2 may take a request without the field for a different one.
    Encrypted: given.flag('encrypted') || Boolean(KmsKeyId),
    KmsKeyId,
    MultiAttachEnabled: needsMultiAttach(usages, type),
    ...contentOf(request, given),
    TagSpecifications: [{ ResourceType: 'volume', Tags: tagList(tags) }],
  };
  return { input, context: contextOf(given, usages) };
}

/**
 * Whether a volume may have the key that a class names. EC2 reports a key's ARN, and a class may give that or the key's
 * id. Only KMS could tell what an alias stands for.
 */
const mayHaveKey = ({ KmsKeyId: arn = '' }: Ec2Volume, key: string): boolean =>
  /(^|:)alias\//.test(key) || arn === key || arn.endsWith(`/${key}`);

const differs = <T>(has: T | undefined, asked: T | undefined): boolean =>
  has !== undefined && asked !== undefined && has !== asked;

/**
 * What a volume lacks of a request, or undefined if nothing. A volume with the request's name may be from an earlier
 * class of the claim, or from a sender that left something out. More encryption than was asked for is no defect: an
 * account can demand it, and a source passes it on.
 */
function defectIn(volume: Ec2Volume, asked: CreateVolumeRequest): string | undefined {
  const { VolumeType, Iops, Throughput, KmsKeyId, SnapshotId } = asked;
  const checks: [fails: unknown, defect: string][] = [
    [asked.Encrypted && !volume.Encrypted, 'is not encrypted'],
    [KmsKeyId && !mayHaveKey(volume, KmsKeyId), `has the KMS key ${volume.KmsKeyId}, not ${KmsKeyId}`],
    [differs(volume.VolumeType, VolumeType), `has the type ${volume.VolumeType}, not ${VolumeType}`],
    [Iops && volume.Iops && !mayResultFrom(volume.Iops, Iops, VolumeType), `has ${volume.Iops} IOPS, not ${Iops}`],
    [differs(volume.Throughput, Throughput), `has a throughput of ${volume.Throughput} MiB/s, not ${Throughput}`],
    [asked.MultiAttachEnabled && volume.MultiAttachEnabled === false, 'cannot be attached to several nodes'],
    [SnapshotId && volume.SnapshotId !== SnapshotId, `is not from the snapshot ${SnapshotId}`],
  ];
  const [, defect] = checks.find(([fails]) => fails) ?? [];
  return defect && `the volume ${volume.VolumeId} ${defect}, and so is not what the claim asks for`;
}

export function volumeFrom(made: Ec2Volume, { source }: CreateRequest, { input, context }: CreateInput): Volume {
  const restored = made.SnapshotId ? { snapshot: made.SnapshotId } : undefined;
  return {
    handle: made.VolumeId ?? '',
    bytes: BigInt(made.Size ?? 0) * GIB,
    context,
    source: source && 'volume' in source ? source : restored,
    topology: [segmentOf(made)],
    defect: defectIn(made, input),
  };
}
