import { CONTROLLER_NAMES } from '../../functions/index.ts';
import { ebsPermissions } from '../../lib/aws/ebs-permissions.ts';
import type { Statement } from '../../lib/aws/iam.ts';
import { allow, arn } from '../../lib/aws/iam.ts';
import { volumeLocations } from '../../lib/backends/ebs/location.ts';
import { PACING_PARTITION } from '../../lib/backends/ebs/pacer.ts';
import type { Config } from '../../lib/config/schema.ts';
import type { IamNeeds } from '../../lib/runtime/permissions.ts';
import { keyUse, ownKeyUse } from './encryption.ts';
import type { StackFunction } from './functions.ts';
import { arnOf, DEPLOYMENT, deadLettersId, queueId } from './names.ts';
import type { StackOptions } from './options.ts';

const queue = (controller: string): object => arnOf(queueId(controller));
const deadLetters = (controller: string): object => arnOf(deadLettersId(controller));
const ledger = (actions: string[]): Statement[] =>
  allow(
    actions.map((action) => `dynamodb:${action}`),
    [arnOf('Ledger')],
  );

/** Every function checks a cluster's binding, and writes it on first use. */
const BINDING = ['GetItem', 'PutItem'];

/** A function that calls EC2 counts its requests in the ledger. */
const PACING = allow(['dynamodb:UpdateItem'], [arnOf('Ledger')], {
  'ForAllValues:StringEquals': { 'dynamodb:LeadingKeys': [PACING_PARTITION] },
});

/** Lambda attaches a function to a VPC with the function's own role. */
const VPC_ACTIONS = [
  'ec2:CreateNetworkInterface',
  'ec2:DescribeNetworkInterfaces',
  'ec2:DescribeSubnets',
  'ec2:DeleteNetworkInterface',
  'ec2:AssignPrivateIpAddresses',
  'ec2:UnassignPrivateIpAddresses',
];

/** Secrets Manager ends an ARN with six characters of its own. An ARN as given may or may not have them. */
function readSecrets(ids: string[], { kmsKeys }: StackOptions): Statement[] {
  const arns = [...new Set(ids)].flatMap((id): unknown[] =>
    id.startsWith('arn:') ? [id, `${id}-??????`] : [arn('secretsmanager', `secret:${id}-??????`)],
  );
  return [
    ...allow(['secretsmanager:GetSecretValue'], arns),
    ...allow(['kms:Decrypt'], ids.length > 0 ? kmsKeys : [], { StringLike: { 'kms:ViaService': 'secretsmanager.*' } }),
  ];
}

function assumeClusterRoles({ clusters }: Config): Statement[] {
  return allow(['sts:AssumeRole'], [...new Set([...clusters.values()].flatMap(({ eks }) => eks?.roleArn ?? []))]);
}

function reachClusters(config: Config, options: StackOptions): Statement[] {
  const all = [...config.clusters.values()];
  const eksClusters = all.flatMap(({ eks }) =>
    eks && !eks.roleArn ? [arn('eks', `cluster/${eks.name}`, eks.region)] : [],
  );
  const secrets = all.flatMap(({ kubeconfigSecret }) => kubeconfigSecret ?? []);
  return [
    ...allow(['eks:DescribeCluster'], eksClusters),
    ...assumeClusterRoles(config),
    ...readSecrets(secrets, options),
  ];
}

function readDriverSecrets({ clusters }: Config, options: StackOptions): Statement[] {
  const drivers = [...clusters.values()].flatMap((settings) => [...settings.drivers.values()]);
  return readSecrets(
    drivers.flatMap(({ tls }) => (tls && 'secret' in tls ? [tls.secret] : [])),
    options,
  );
}

/** The volumes of a cluster in another account are reached through that account's role. */
function callEc2({ clusters }: Config, { kmsKeys }: StackOptions, calls: IamNeeds['ebs']): Statement[] {
  const native = [...clusters.values()].filter((settings) => volumeLocations(settings).length > 0);
  const locations = native.flatMap((settings) => (settings.eks?.roleArn ? [] : volumeLocations(settings)));
  return [...ebsPermissions(calls, { locations, kmsKeys }), ...(native.length > 0 ? PACING : [])];
}

function consume(controller: string): Statement[] {
  const actions = ['sqs:ReceiveMessage', 'sqs:DeleteMessage', 'sqs:GetQueueAttributes', 'sqs:ChangeMessageVisibility'];
  return [...allow(actions, [queue(controller)]), ...allow(['sqs:SendMessage'], [deadLetters(controller)])];
}

export function functionPermissions(
  { name, consumes, sendsTo, iam }: StackFunction,
  config: Config,
  options: StackOptions,
): Statement[] {
  const logGroup = arn('logs', `log-group:/aws/lambda/${DEPLOYMENT}-${name}:*`);
  return [
    ...allow(['logs:CreateLogStream', 'logs:PutLogEvents'], [logGroup]),
    ...(consumes ? consume(consumes) : []),
    ...allow(['sqs:SendMessage'], sendsTo.map(queue)),
    ...ledger([...BINDING, ...(iam.ledger ?? [])]),
    ...reachClusters(config, options),
    ...(iam.ebs ? [...readDriverSecrets(config, options), ...callEc2(config, options, iam.ebs)] : []),
    ...ownKeyUse(options, name),
    ...keyUse(options, consumes || sendsTo.length > 0 ? ['sqs'] : []),
    ...keyUse(options, ['dynamodb']),
    ...(options.vpc ? allow(VPC_ACTIONS, ['*']) : []),
  ];
}

/** For whoever runs the `stowage` commands. `doctor` asks each driver for its capabilities. */
export const operatorPermissions = (config: Config, options: StackOptions): Statement[] => [
  ...allow(['sqs:GetQueueAttributes', 'sqs:SendMessage'], CONTROLLER_NAMES.map(queue)),
  ...allow(
    ['sqs:GetQueueAttributes', 'sqs:ReceiveMessage', 'sqs:DeleteMessage', 'sqs:ChangeMessageVisibility'],
    CONTROLLER_NAMES.map(deadLetters),
  ),
  ...ledger([...BINDING, 'DeleteItem', 'Query', 'UpdateItem']),
  ...allow(['ec2:DescribeVolumes'], ['*']),
  ...assumeClusterRoles(config),
  ...readDriverSecrets(config, options),
  ...keyUse(options, ['sqs', 'dynamodb']),
];
