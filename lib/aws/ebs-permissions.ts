import type { Location } from '../backends/ebs/location.ts';
import { reachTag } from '../backends/ebs/reach.ts';
import { TAG } from '../backends/ebs/tags.ts';
import type { IamNeeds } from '../runtime/permissions.ts';
import { allow, arn, STACK_REGION, type Statement } from './iam.ts';

/** The regions, cluster ids and KMS keys that one role needs. */
interface EbsUse {
  locations: Location[];
  kmsKeys: string[];
}

/** The volumes of one region whose tag `key` has one of `values`. */
interface TagScope {
  region: string;
  key: string;
  values: string[];
}

/**
 * Clusters of one region share their statements, since IAM limits a policy's size. A tag counts only in its own
 * cluster's region: a cluster elsewhere may have the same name.
 */
function tagScopesOf(locations: Location[]): TagScope[] {
  const scopes = new Map<string, TagScope>();
  for (const { region = STACK_REGION, clusterId } of locations) {
    const [key, value] = reachTag(clusterId);
    const known = scopes.get(`${region} ${key}`)?.values ?? [];
    scopes.set(`${region} ${key}`, { region, key, values: [...new Set([...known, value])] });
  }
  return [...scopes.values()];
}

const regionsOf = (locations: Pick<Location, 'region'>[]): string[] => [
  ...new Set(locations.map(({ region = STACK_REGION }) => region)),
];

const volumes = (region: string): object => arn('ec2', 'volume/*', region);
/** Only a volume that exists has an id in its ARN, so this covers a clone's source and not the clone. */
const existingVolumes = (region: string): object => arn('ec2', 'volume/vol-*', region);
const snapshots = (region: string): object => ({ 'Fn::Sub': `arn:\${AWS::Partition}:ec2:${region}::snapshot/*` });

const tagged = ({ key, values }: TagScope): { StringEquals: object } => ({
  StringEquals: { [`aws:ResourceTag/${key}`]: values },
});

/** EC2's Describe actions take no resource, so only the region can limit them. */
export function describeIn(locations: Pick<Location, 'region'>[], actions: string[]): Statement[] {
  const regions = regionsOf(locations).map((region) => (region === STACK_REGION ? { 'Fn::Sub': region } : region));
  return allow(actions, ['*'], { StringEquals: { 'aws:RequestedRegion': regions } });
}

/** Excludes the tags that say who owns a volume. It requires a key, since DeleteTags without one removes every tag. */
const EXCEPT_OWNERSHIP_TAGS = {
  Null: { 'aws:TagKeys': 'false' },
  'ForAllValues:StringNotLike': {
    'aws:TagKeys': [TAG.managed, TAG.clusterName, TAG.volumeName, TAG.clusterUid, 'kubernetes.io/*'],
  },
};

const KEY_USE = [
  'kms:CreateGrant',
  'kms:Decrypt',
  'kms:DescribeKey',
  'kms:GenerateDataKeyWithoutPlaintext',
  'kms:ReEncryptFrom',
  'kms:ReEncryptTo',
];

function createAndDeleteIn(scope: TagScope): Statement[] {
  const { region, key, values } = scope;
  return [
    ...allow(['ec2:CreateVolume', 'ec2:CopyVolumes'], [volumes(region)], {
      StringEquals: { [`aws:RequestTag/${key}`]: values },
      // A clone's source has such an ARN too, and the request's tags must not open another cluster's.
      StringEqualsIfExists: tagged(scope).StringEquals,
    }),
    ...allow(
      ['ec2:DeleteVolume', 'ec2:CopyVolumes', 'ec2:CreateVolume'],
      [existingVolumes(region), snapshots(region)],
      tagged(scope),
    ),
    ...allow(['ec2:CreateTags'], [volumes(region)], {
      ...tagged(scope),
      'ForAllValues:StringEquals': { 'aws:TagKeys': [TAG.clusterUid] },
      Null: { 'aws:TagKeys': 'false', [`aws:ResourceTag/${TAG.clusterUid}`]: 'true' },
    }),
  ];
}

/** What the native EBS backend's `create` and `delete` need. */
const createAndDeleteVolumes = ({ locations, kmsKeys }: EbsUse): Statement[] => [
  ...describeIn(locations, ['ec2:DescribeVolumes', 'ec2:DescribeSnapshots', 'ec2:DescribeAvailabilityZones']),
  ...tagScopesOf(locations).flatMap(createAndDeleteIn),
  ...allow(['ec2:CreateTags'], regionsOf(locations).map(volumes), {
    StringEquals: { 'ec2:CreateAction': ['CreateVolume', 'CopyVolumes'] },
  }),
  ...allow(KEY_USE, kmsKeys, { StringLike: { 'kms:ViaService': 'ec2.*' } }),
];

/** What its `modify` and `expand` need. */
const modifyVolumes = ({ locations }: EbsUse): Statement[] => [
  ...describeIn(locations, ['ec2:DescribeVolumes', 'ec2:DescribeVolumesModifications']),
  ...tagScopesOf(locations).flatMap((scope) => [
    ...allow(['ec2:ModifyVolume'], [volumes(scope.region)], tagged(scope)),
    ...allow(['ec2:CreateTags', 'ec2:DeleteTags'], [volumes(scope.region)], {
      ...tagged(scope),
      ...EXCEPT_OWNERSHIP_TAGS,
    }),
  ]),
];

/** A function's rights to volumes. They stay within the EBS CSI driver's cluster-scoped policy, but for the listed keys. */
export function ebsPermissions(calls: IamNeeds['ebs'], use: EbsUse): Statement[] {
  if (!calls || use.locations.length === 0) return [];
  return calls === 'provision' ? createAndDeleteVolumes(use) : modifyVolumes(use);
}
