import { expect, it } from 'vitest';
import { FUNCTIONS } from '../../deploy/stack/functions.ts';
import { logicalId } from '../../deploy/stack/names.ts';
import { CONTROLLER_NAMES } from '../../functions/index.ts';
import { allows, arn, type Question } from './support/iam.ts';

const EVERYONE = [...FUNCTIONS, 'bridge', 'operator'];
const except = (...names: string[]) => EVERYONE.filter((name) => !names.includes(name));
const policyId = (caller: string) => (caller === 'operator' ? 'OperatorPolicy' : `${logicalId(caller)}Role`);

const queue = (name: string) => arn('sqs', `stowage-dev-${name}`);
const lambda = (name: string) => arn('lambda', `function:stowage-dev-${name}`);
const logStream = (name: string) => arn('logs', `log-group:/aws/lambda/stowage-dev-${name}:log-stream:1`);
const secret = (name: string) => arn('secretsmanager', `secret:${name}-a1B2c3`);
const LEDGER = arn('dynamodb', 'table/stowage-dev-ledger');
const VOLUME = arn('ec2', 'volume/vol-1');
const CLUSTER_NAME = 'ebs.csi.aws.com/cluster-name';
const OURS = { 'aws:ResourceTag/ebs.csi.aws.com/cluster': 'true', [`aws:ResourceTag/${CLUSTER_NAME}`]: 'east-eks' };
const ANOTHER_CLUSTERS = { ...OURS, [`aws:ResourceTag/${CLUSTER_NAME}`]: 'north' };
const OWNERSHIP_TAGS = [CLUSTER_NAME, 'ebs.csi.aws.com/cluster', 'CSIVolumeName', 'kubernetes.io/created-for/pvc/name'];

type Calls = [callers: string[], actions: string, resource: string, keys?: Question['keys']];

/** What Lambda itself does under a function's role, which no test can record. */
const BY_LAMBDA: Calls[] = [
  ...FUNCTIONS.map((name) => [[name], 'logs:CreateLogStream logs:PutLogEvents', logStream(name)]),
  ...CONTROLLER_NAMES.map((name) => [
    [name],
    'sqs:ReceiveMessage sqs:DeleteMessage sqs:GetQueueAttributes',
    queue(name),
  ]),
];

const FORBIDDEN: Calls[] = [
  ...CONTROLLER_NAMES.flatMap((name) => [
    [except(name), 'sqs:ReceiveMessage sqs:DeleteMessage sqs:ChangeMessageVisibility', queue(name)],
    [
      except(name, ...(name === 'quota' ? ['quota-admission'] : []), 'sweep', 'bridge', 'operator'),
      'sqs:SendMessage',
      queue(name),
    ],
    [except('operator'), 'sqs:ReceiveMessage sqs:DeleteMessage', queue(`${name}-dead`)],
    [EVERYONE, 'sqs:PurgeQueue sqs:DeleteQueue sqs:SetQueueAttributes', queue(name)],
  ]),
  [EVERYONE, 'sqs:SendMessage', arn('sqs', 'stowage-prod-pv-save')],

  [EVERYONE, 'dynamodb:Scan dynamodb:DeleteTable dynamodb:UpdateTable dynamodb:UpdateTimeToLive', LEDGER],
  [EVERYONE, 'dynamodb:GetItem dynamodb:Query dynamodb:PutItem', arn('dynamodb', 'table/stowage-prod-ledger')],
  [['bridge'], 'dynamodb:PutItem dynamodb:UpdateItem dynamodb:DeleteItem', LEDGER],
  [['bridge'], 'dynamodb:GetItem dynamodb:Query', LEDGER, { 'dynamodb:LeadingKeys': ['east'] }],
  [['pv-save', 'modify'], 'dynamodb:UpdateItem', LEDGER, { 'dynamodb:LeadingKeys': ['east'] }],

  [EVERYONE, 'ec2:DeleteVolume ec2:CreateVolume', VOLUME],
  [EVERYONE, 'ec2:DeleteVolume', VOLUME, { 'aws:ResourceTag/Name': 'database' }],
  [except('pv-save'), 'ec2:DeleteVolume', VOLUME, OURS],
  [except('pv-save'), 'ec2:CreateVolume', VOLUME, { [`aws:RequestTag/${CLUSTER_NAME}`]: 'east-eks' }],
  [EVERYONE, 'ec2:DeleteVolume ec2:ModifyVolume ec2:CopyVolumes', VOLUME, ANOTHER_CLUSTERS],
  [EVERYONE, 'ec2:DeleteVolume ec2:ModifyVolume ec2:CopyVolumes', VOLUME.replace('us-east-1', 'eu-west-1'), OURS],
  [except('modify'), 'ec2:ModifyVolume', VOLUME, OURS],
  [EVERYONE, 'ec2:AttachVolume ec2:DetachVolume ec2:CreateSnapshot', VOLUME, OURS],
  // Without keys it removes every tag.
  [EVERYONE, 'ec2:DeleteTags', VOLUME, OURS],
  ...OWNERSHIP_TAGS.flatMap((tag) => [
    [EVERYONE, 'ec2:DeleteTags', VOLUME, { ...OURS, 'aws:TagKeys': ['team', tag] }],
    [EVERYONE, 'ec2:CreateTags', VOLUME, { 'aws:TagKeys': [tag], [`aws:RequestTag/${tag}`]: 'true' }],
  ]),
  [EVERYONE, 'ec2:DeleteSnapshot', 'arn:aws:ec2:us-east-1::snapshot/snap-1', OURS],
  [EVERYONE, 'ec2:TerminateInstances', arn('ec2', 'instance/i-1'), OURS],

  [EVERYONE, 'secretsmanager:GetSecretValue', secret('payroll')],
  [EVERYONE, 'secretsmanager:GetSecretValue', secret('stowage/west-admin')],
  [except('pv-save', 'modify', 'operator'), 'secretsmanager:GetSecretValue', secret('stowage/tls')],
  [['bridge'], 'secretsmanager:GetSecretValue', secret('stowage/west')],
  [EVERYONE, 'secretsmanager:PutSecretValue secretsmanager:DeleteSecret', secret('stowage/west')],

  ...FUNCTIONS.flatMap((name) => [
    [name.endsWith('-admission') ? except('bridge') : EVERYONE, 'lambda:InvokeFunction', lambda(name)],
    [EVERYONE, 'lambda:UpdateFunctionCode', lambda(name)],
    [except(name), 'logs:PutLogEvents', logStream(name)],
  ]),
  [EVERYONE, 'eks:DescribeCluster', arn('eks', 'cluster/another')],
  [EVERYONE, 'eks:CreateAccessEntry eks:DeleteCluster', arn('eks', 'cluster/east-eks')],
  [EVERYONE, 'iam:PassRole iam:PutRolePolicy', 'arn:aws:iam::000000000000:role/admin'],
  [EVERYONE, 'sts:AssumeRole', 'arn:aws:iam::000000000000:role/admin'],
  [EVERYONE, 'kms:Decrypt kms:CreateGrant', arn('kms', 'key/another')],
  [EVERYONE, 'kms:ScheduleKeyDeletion kms:PutKeyPolicy', arn('kms', 'key/1234')],
  [EVERYONE, 'cloudwatch:PutMetricData', '*', { 'cloudwatch:namespace': 'Payments' }],
];

/** The calls of `list` to which the simulator gives `verdict`. */
async function judged(verdict: boolean, list: Calls[], { resources }) {
  const found = [];
  for (const [callers, actions, resource, keys] of list) {
    for (const caller of callers) {
      for (const action of actions.split(' ')) {
        const allowed = await allows(resources[policyId(caller)], { action, resource, keys });
        if (allowed === verdict) found.push({ caller, action, resource, keys });
      }
    }
  }
  return found;
}

/** Has the IAM simulator judge the template's roles, after the deployment has done its work. */
export function itKeepsToItsRoles(deployment) {
  it('is allowed every call that it made to AWS', () => {
    const { calls } = deployment().aws;
    expect(calls.filter(({ allowed }) => !allowed)).toEqual([]);
    expect(new Set(calls.map(({ role }) => role))).toEqual(new Set(EVERYONE.map(policyId)));
    // A denial below would prove nothing if it misnamed one of these.
    const named = [LEDGER, VOLUME, secret('stowage/tls'), secret('stowage/west'), lambda('quota-admission')];
    expect(calls.map(({ resource }) => resource)).toEqual(
      expect.arrayContaining([...named, ...CONTROLLER_NAMES.map(queue)]),
    );
  });

  it("lets Lambda write each function's log and read its queue", async () => {
    expect(await judged(false, BY_LAMBDA, deployment().template)).toEqual([]);
  });

  it('is denied the calls that it should not make', async () => {
    expect(await judged(true, FORBIDDEN, deployment().template)).toEqual([]);
  });

  it('would notice a role that has lost its conditions', async () => {
    const resources = JSON.parse(JSON.stringify(deployment().template.resources), (key, value) =>
      key === 'Condition' ? undefined : value,
    );
    const onVolumes = FORBIDDEN.filter(([, actions, resource]) => resource === VOLUME && /DeleteVolume/.test(actions));
    const found = await judged(true, onVolumes, { resources });
    expect(new Set(found.map(({ caller, action }) => `${caller} ${action}`))).toEqual(
      new Set([
        'pv-save ec2:CreateVolume',
        'pv-save ec2:DeleteVolume',
        'pv-save ec2:CopyVolumes',
        'modify ec2:ModifyVolume',
      ]),
    );
  });
}
