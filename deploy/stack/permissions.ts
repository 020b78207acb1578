import { NATIVE_EBS } from '../../lib/config/driver.ts';
import { CONCERNS, type Concern, type Config } from '../../lib/config/schema.ts';
import { arn, arnOf, DEPLOYMENT, isAdmission, logicalId } from './names.ts';
import type { StackOptions } from './options.ts';

export interface Statement {
  Effect: 'Allow';
  Action: string[];
  Resource: unknown[];
  Condition?: object;
}

/** What one function does, beyond writing its log. */
interface Needs {
  /** The queue that feeds it. */
  consumes?: Concern;
  wakes?: readonly Concern[];
  ledger?: string[];
  reachesClusters?: boolean;
  /** It calls drivers, and uses these statements where native EBS is configured. */
  ebs?: (options: StackOptions) => Statement[];
}

export function allow(Action: string[], Resource: unknown[], Condition?: object): Statement[] {
  return Action.length > 0 && Resource.length > 0 ? [{ Effect: 'Allow', Action, Resource, Condition }] : [];
}

const queue = (concern: Concern): object => arnOf(`${logicalId(concern)}Queue`);
const deadLetters = (concern: Concern): object => arnOf(`${logicalId(concern)}DeadLetters`);
const ledger = (actions: string[]): Statement[] =>
  allow(
    actions.map((action) => `dynamodb:${action}`),
    [arnOf('Ledger')],
  );

/** Every function that reaches a cluster checks its binding, and writes it on first use. */
const BINDING = ['GetItem', 'PutItem'];
const ENTRIES = [...BINDING, 'DeleteItem'];
const COUNTERS = [...ENTRIES, 'Query', 'UpdateItem'];

const VOLUMES = [arn('ec2', 'volume/*', '*')];
const SNAPSHOTS = [{ 'Fn::Sub': 'arn:${AWS::Partition}:ec2:*::snapshot/*' }];

/** Stowage, like the EBS CSI driver, puts this tag on every volume that it makes, and may touch no other. */
const tagged = (key: 'aws:RequestTag' | 'aws:ResourceTag'): object => ({
  StringEquals: { [`${key}/ebs.csi.aws.com/cluster`]: 'true' },
});
const KEY_USE = [
  'kms:CreateGrant',
  'kms:Decrypt',
  'kms:DescribeKey',
  'kms:GenerateDataKeyWithoutPlaintext',
  'kms:ReEncryptFrom',
  'kms:ReEncryptTo',
];

const provisionEbs = ({ kmsKeys }: StackOptions): Statement[] => [
  ...allow(['ec2:DescribeVolumes', 'ec2:DescribeAvailabilityZones'], ['*']),
  ...allow(['ec2:CreateVolume'], VOLUMES, tagged('aws:RequestTag')),
  ...allow(['ec2:CreateVolume'], SNAPSHOTS),
  ...allow(['ec2:CreateTags'], VOLUMES, { StringEquals: { 'ec2:CreateAction': 'CreateVolume' } }),
  ...allow(['ec2:DeleteVolume'], VOLUMES, tagged('aws:ResourceTag')),
  ...allow(KEY_USE, kmsKeys, { StringLike: { 'kms:ViaService': 'ec2.*' } }),
];
const modifyEbs = (): Statement[] => [
  ...allow(['ec2:DescribeVolumes', 'ec2:DescribeVolumesModifications'], ['*']),
  ...allow(['ec2:ModifyVolume', 'ec2:CreateTags', 'ec2:DeleteTags'], VOLUMES, tagged('aws:ResourceTag')),
];

const NEEDS: Record<string, Needs> = {
  'pv-save': {
    consumes: 'pv-save',
    wakes: ['pv-save'],
    ledger: [...ENTRIES, 'Query'],
    reachesClusters: true,
    ebs: provisionEbs,
  },
  protection: { consumes: 'protection', ledger: BINDING, reachesClusters: true },
  modify: { consumes: 'modify', ledger: ENTRIES, reachesClusters: true, ebs: modifyEbs },
  quota: { consumes: 'quota', wakes: ['quota'], ledger: COUNTERS, reachesClusters: true },
  'storage-client': { consumes: 'storage-client', ledger: [...ENTRIES, 'Query'], reachesClusters: true },
  'protection-admission': {},
  'quota-admission': { ledger: COUNTERS, reachesClusters: true },
  sweep: { wakes: CONCERNS, ledger: [...BINDING, 'Query'], reachesClusters: true },
};

export const FUNCTIONS = Object.keys(NEEDS);
export const CLUSTER_CLIENTS = FUNCTIONS.filter((name) => NEEDS[name]?.reachesClusters);

/** Lambda attaches a function to a VPC with the function's own role. */
const VPC_ACTIONS = [
  'ec2:CreateNetworkInterface',
  'ec2:DescribeNetworkInterfaces',
  'ec2:DescribeSubnets',
  'ec2:DeleteNetworkInterface',
  'ec2:AssignPrivateIpAddresses',
  'ec2:UnassignPrivateIpAddresses',
];

/** Secrets Manager ends an ARN with six characters of its own. */
function readSecrets(ids: string[], { kmsKeys }: StackOptions): Statement[] {
  const arns = [...new Set(ids)].map((id) =>
    id.startsWith('arn:') ? id : arn('secretsmanager', `secret:${id}-??????`),
  );
  return [
    ...allow(['secretsmanager:GetSecretValue'], arns),
    ...allow(['kms:Decrypt'], ids.length > 0 ? kmsKeys : [], { StringLike: { 'kms:ViaService': 'secretsmanager.*' } }),
  ];
}

function reachClusters({ clusters }: Config, options: StackOptions): Statement[] {
  const all = [...clusters.values()];
  const eksClusters = all.flatMap(({ eks }) => (eks ? [arn('eks', `cluster/${eks.name}`, eks.region)] : []));
  const secrets = all.flatMap(({ kubeconfigSecret }) => kubeconfigSecret ?? []);
  return [...allow(['eks:DescribeCluster'], eksClusters), ...readSecrets(secrets, options)];
}

function callDrivers({ clusters }: Config, options: StackOptions, ebs: Statement[]): Statement[] {
  const drivers = [...clusters.values()].flatMap((settings) => [...settings.drivers]);
  const secrets = drivers.flatMap(([, { tls }]) => (tls && 'secret' in tls ? [tls.secret] : []));
  const native = drivers.some(([name]) => name === NATIVE_EBS);
  return [...readSecrets(secrets, options), ...(native ? ebs : [])];
}

function consume(concern: Concern): Statement[] {
  const actions = ['sqs:ReceiveMessage', 'sqs:DeleteMessage', 'sqs:GetQueueAttributes', 'sqs:ChangeMessageVisibility'];
  return [...allow(actions, [queue(concern)]), ...allow(['sqs:SendMessage'], [deadLetters(concern)])];
}

export function functionPermissions(name: string, config: Config, options: StackOptions): Statement[] {
  const { consumes, wakes = [], ledger: ledgerActions = [], reachesClusters, ebs } = NEEDS[name] ?? {};
  const logGroup = arn('logs', `log-group:/aws/lambda/${DEPLOYMENT}-${name}:*`);
  return [
    ...allow(['logs:CreateLogStream', 'logs:PutLogEvents'], [logGroup]),
    ...(consumes ? consume(consumes) : []),
    ...allow(['sqs:SendMessage'], wakes.map(queue)),
    ...ledger(ledgerActions),
    ...(reachesClusters ? reachClusters(config, options) : []),
    ...(ebs ? callDrivers(config, options, ebs(options)) : []),
    ...(options.vpc ? allow(VPC_ACTIONS, ['*']) : []),
  ];
}

export const BRIDGE_PERMISSIONS = [
  ...allow(['sqs:SendMessage'], CONCERNS.map(queue)),
  ...allow(
    ['lambda:InvokeFunction'],
    FUNCTIONS.filter(isAdmission).map((name) => arn('lambda', `function:${DEPLOYMENT}-${name}`)),
  ),
  ...allow(['cloudwatch:PutMetricData'], ['*'], { StringEquals: { 'cloudwatch:namespace': 'Stowage' } }),
];

/** For whoever runs the `stowage` commands. `doctor` asks each driver for its capabilities. */
export const operatorPermissions = (config: Config, options: StackOptions): Statement[] => [
  ...allow(['sqs:GetQueueAttributes', 'sqs:SendMessage'], CONCERNS.map(queue)),
  ...allow(
    ['sqs:GetQueueAttributes', 'sqs:ReceiveMessage', 'sqs:DeleteMessage', 'sqs:ChangeMessageVisibility'],
    CONCERNS.map(deadLetters),
  ),
  ...ledger(COUNTERS),
  ...allow(['ec2:DescribeVolumes'], ['*']),
  ...callDrivers(config, options, []),
];
