import { CONTROLLER_NAMES } from '../../functions/index.ts';
import { ebsPermissions } from '../../lib/aws/ebs-permissions.ts';
import { allow, arn, type Statement } from '../../lib/aws/iam.ts';
import { volumeLocations } from '../../lib/backends/ebs/location.ts';
import { PACING_PARTITION } from '../../lib/backends/ebs/pacer.ts';
import type { Config } from '../../lib/config/schema.ts';
import { HEALTH_PARTITION } from '../../lib/health/report.ts';
import type { IamNeeds } from '../../lib/runtime/permissions.ts';
import { controllersOf, namesOf, type StackFunction } from './functions.ts';
import { arnOf, DEPLOYMENT, deadLettersId, isAdmission, queueId } from './names.ts';
import type { StackOptions } from './options.ts';

const queue = (controller: string): object => arnOf(queueId(controller));
const deadLetters = (controller: string): object => arnOf(deadLettersId(controller));
const ledger = (actions: string[]): Statement[] =>
  allow(
    actions.map((action) => `dynamodb:${action}`),
    [arnOf('Ledger')],
  );

/** Every function checks which cluster UID the ledger has bound to a cluster's name, and binds it on first use. */
const BINDING = ['GetItem', 'PutItem'];

/** A function that calls EC2 counts its requests in the ledger, to stay under EC2's rate limit. */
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

/** The KMS actions that each service performs with its caller's rights. */
const KEY_ACTIONS = {
  dynamodb: ['kms:Decrypt'],
  sqs: ['kms:Decrypt', 'kms:GenerateDataKey'],
  logs: ['kms:Decrypt', 'kms:GenerateDataKey'],
};

/** Lets a role use the stack's key through these services, and never directly. */
function keyUse({ encryptionKey }: StackOptions, services: (keyof typeof KEY_ACTIONS)[]): Statement[] {
  if (!encryptionKey) return [];
  return services.flatMap((service) =>
    allow(KEY_ACTIONS[service], [encryptionKey], { StringLike: { 'kms:ViaService': `${service}.*` } }),
  );
}

/** Lets a function use the stack's key for its own log and environment variables. */
function ownKeyUse(options: StackOptions, functionName: string): Statement[] {
  if (!options.encryptionKey) return [];
  const itself = arn('lambda', `function:${DEPLOYMENT}-${functionName}`);
  return [
    ...keyUse(options, ['logs']),
    ...allow(['kms:Decrypt'], [options.encryptionKey], {
      StringEquals: { 'kms:EncryptionContext:aws:lambda:FunctionArn': itself },
    }),
  ];
}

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

export const bridgePermissions = (functions: readonly StackFunction[], options: StackOptions): Statement[] => [
  ...allow(
    ['sqs:SendMessage'],
    controllersOf(functions).map((name) => arnOf(queueId(name))),
  ),
  ...allow(
    ['lambda:InvokeFunction'],
    namesOf(functions)
      .filter(isAdmission)
      .map((name) => arn('lambda', `function:${DEPLOYMENT}-${name}`)),
  ),
  ...allow(
    ['sqs:GetQueueAttributes'],
    controllersOf(functions).flatMap((name) => [arnOf(queueId(name)), arnOf(deadLettersId(name))]),
  ),
  ...allow(['dynamodb:GetItem'], [arnOf('Ledger')], {
    'ForAllValues:StringEquals': { 'dynamodb:LeadingKeys': [HEALTH_PARTITION] },
  }),
  ...allow(['cloudwatch:PutMetricData'], ['*'], { StringEquals: { 'cloudwatch:namespace': 'Stowage' } }),
  ...keyUse(options, ['sqs', 'dynamodb']),
];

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
