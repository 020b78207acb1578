import { allow, arn, type Statement } from '../../lib/aws/iam.ts';
import { HEALTH_PARTITION } from '../../lib/health/report.ts';
import { controllersOf, namesOf, type StackFunction } from './functions.ts';
import { arnOf, DEPLOYMENT, deadLettersId, isAdmission, queueId } from './names.ts';

export const bridgePermissions = (functions: readonly StackFunction[]): Statement[] => [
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
];
