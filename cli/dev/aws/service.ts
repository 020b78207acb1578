import { readFileSync } from 'node:fs';
import type { CreateTableCommandInput } from '@aws-sdk/client-dynamodb';
import { parse } from 'yaml';
import { packageFile } from '../../paths.ts';

export interface SqsEventSource {
  arn: { 'Fn::GetAtt': [string, string] };
  batchSize?: number;
  maximumConcurrency?: number;
  functionResponseType?: string;
}

export interface FunctionDefinition {
  handler: string;
  timeout: number;
  events?: { sqs?: SqsEventSource; schedule?: string }[];
}

export interface QueueDefinition {
  QueueName: string;
  VisibilityTimeout?: number;
  RedrivePolicy?: { deadLetterTargetArn: { 'Fn::GetAtt': [string, string] }; maxReceiveCount: number };
}

/** What the local stack takes from `serverless.yml`. */
export interface Service {
  /** What the names of its queues start with. */
  prefix: string;
  functions: Record<string, FunctionDefinition>;
  /** By logical id. */
  queues: Record<string, QueueDefinition>;
  table: CreateTableCommandInput & { TableName: string };
}

export function readService(stage = 'dev'): Service {
  const text = readFileSync(packageFile('serverless.yml'), 'utf8');
  const name: string = parse(text, { merge: true }).service;
  const document = parse(text.replaceAll('${self:service}', name).replaceAll('${sls:stage}', stage), { merge: true });
  const [{ Resources }] = document.resources;
  const resources: [string, { Type: string; Properties: never }][] = Object.entries(Resources);
  const queues = resources.filter(([, { Type }]) => Type === 'AWS::SQS::Queue');
  const { TableName, BillingMode, AttributeDefinitions, KeySchema } = Resources.Ledger.Properties;
  return {
    prefix: `${name}-${stage}-`,
    functions: document.functions,
    queues: Object.fromEntries(queues.map(([id, { Properties }]) => [id, Properties])),
    table: { TableName, BillingMode, AttributeDefinitions, KeySchema },
  };
}
