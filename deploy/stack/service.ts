import { readFileSync } from 'node:fs';
import type { CreateTableCommandInput } from '@aws-sdk/client-dynamodb';
import { parse } from 'yaml';
import type { Config } from '../../lib/config/schema.ts';
import { InputError } from '../../lib/errors.ts';
import { packageFile } from '../../lib/package-file.ts';
import { ALL_FUNCTIONS, namesOf, stackFunctions } from './functions.ts';
import { logicalId, queueId } from './names.ts';
import { type QueueDefinition, queueDefinitions } from './queues.ts';

export interface SqsEventSource {
  arn: { 'Fn::GetAtt': [string, string] };
  batchSize?: number;
  maximumConcurrency?: number;
  functionResponseType?: string;
}

export interface FunctionDefinition {
  handler: string;
  role?: { 'Fn::Sub': string };
  timeout: number;
  events?: { sqs?: SqsEventSource; schedule?: string }[];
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

/** A controller whose function is missing, or reads another's queue, would be sent requests that nothing reads. */
export function checkFunctions(functions: Record<string, FunctionDefinition>): void {
  for (const { name, consumes } of ALL_FUNCTIONS) {
    const listed = Object.hasOwn(functions, name) ? functions[name] : undefined;
    if (!listed) throw new InputError(`serverless.yml has no function for ${name}, which functions/index.ts declares`);
    const role = `\${${logicalId(name)}Role.Arn}`;
    if (listed.role?.['Fn::Sub'] !== role) throw new InputError(`serverless.yml: the role of ${name} must be ${role}`);
    const queue = listed.events?.find(({ sqs }) => sqs)?.sqs?.arn['Fn::GetAtt'][0];
    if (consumes && queue !== queueId(consumes)) {
      throw new InputError(`serverless.yml: ${name} must read the queue ${queueId(consumes)}`);
    }
  }
}

/** The functions that a stack with these settings has. */
export function functionsFor(config: Config): Record<string, FunctionDefinition> {
  const names = namesOf(stackFunctions(config));
  return Object.fromEntries(Object.entries(readService().functions).filter(([name]) => names.includes(name)));
}

export function readService(stage = 'dev'): Service {
  const text = readFileSync(packageFile('serverless.yml'), 'utf8');
  const name: string = parse(text, { merge: true }).service;
  const document = parse(text.replaceAll('${self:service}', name).replaceAll('${sls:stage}', stage), { merge: true });
  checkFunctions(document.custom.functions);
  const [{ Resources }] = document.resources;
  const { TableName, BillingMode, AttributeDefinitions, KeySchema } = Resources.Ledger.Properties;
  return {
    prefix: `${name}-${stage}-`,
    functions: document.custom.functions,
    queues: queueDefinitions(`${name}-${stage}`),
    table: { TableName, BillingMode, AttributeDefinitions, KeySchema },
  };
}
