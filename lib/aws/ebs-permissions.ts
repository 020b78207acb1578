import { allow, arn, type Statement } from './iam.ts';

const VOLUMES = [arn('ec2', 'volume/*', '*')];
const SNAPSHOTS = [{ 'Fn::Sub': 'arn:${AWS::Partition}:ec2:*::snapshot/*' }];
/** Only a volume that exists has an id in its ARN, so this covers a clone's source and not the clone. */
const EXISTING_VOLUMES = [arn('ec2', 'volume/vol-*', '*')];

const MANAGED = 'ebs.csi.aws.com/cluster';
/** The tags by which the EBS CSI driver's policy knows a volume: its own, an older release's, and the in-tree plugin's. */
const OWNERSHIP = [MANAGED, 'CSIVolumeName', 'kubernetes.io/created-for/pvc/name'];

const CLUSTER_UID = 'stowage.dev/cluster-uid';

const onProvisioned = (actions: string[], more: object = {}): Statement[] =>
  OWNERSHIP.flatMap((key) =>
    allow(actions, VOLUMES, { StringLike: { [`aws:ResourceTag/${key}`]: key === MANAGED ? 'true' : '*' }, ...more }),
  );

/** DeleteTags without any key would remove every tag. */
const SPARING_OWNERSHIP = {
  Null: { 'aws:TagKeys': 'false' },
  'ForAllValues:StringNotEquals': { 'aws:TagKeys': [...OWNERSHIP, 'ebs.csi.aws.com/cluster-name', CLUSTER_UID] },
};

const KEY_USE = [
  'kms:CreateGrant',
  'kms:Decrypt',
  'kms:DescribeKey',
  'kms:GenerateDataKeyWithoutPlaintext',
  'kms:ReEncryptFrom',
  'kms:ReEncryptTo',
];

/** What the native EBS backend's `create` and `delete` need. */
export const createAndDeleteVolumes = ({ kmsKeys }: { kmsKeys: string[] }): Statement[] => [
  ...allow(['ec2:DescribeVolumes', 'ec2:DescribeAvailabilityZones'], ['*']),
  ...allow(['ec2:CreateVolume', 'ec2:CopyVolumes'], VOLUMES, {
    StringEquals: { [`aws:RequestTag/${MANAGED}`]: 'true' },
  }),
  ...allow(['ec2:CopyVolumes'], EXISTING_VOLUMES),
  ...allow(['ec2:CreateVolume'], SNAPSHOTS),
  ...allow(['ec2:CreateTags'], VOLUMES, { StringEquals: { 'ec2:CreateAction': ['CreateVolume', 'CopyVolumes'] } }),
  ...allow(['ec2:CreateTags'], VOLUMES, {
    StringEquals: { [`aws:ResourceTag/${MANAGED}`]: 'true' },
    'ForAllValues:StringEquals': { 'aws:TagKeys': [CLUSTER_UID] },
    Null: { [`aws:ResourceTag/${CLUSTER_UID}`]: 'true' },
  }),
  ...onProvisioned(['ec2:DeleteVolume']),
  ...allow(KEY_USE, kmsKeys, { StringLike: { 'kms:ViaService': 'ec2.*' } }),
];

/** What its `modify` and `expand` need. The volume of a PV that was made by hand has no tag, and the driver grows it too. */
export const modifyVolumes = (): Statement[] => [
  ...allow(['ec2:DescribeVolumes', 'ec2:DescribeVolumesModifications'], ['*']),
  ...allow(['ec2:ModifyVolume'], VOLUMES),
  ...onProvisioned(['ec2:CreateTags', 'ec2:DeleteTags'], SPARING_OWNERSHIP),
];
