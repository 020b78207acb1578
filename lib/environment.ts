import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { SQSClient } from '@aws-sdk/client-sqs';
import { credentialsOverride, type StaticCredentials } from './aws-credentials.ts';
import { SECOND, systemClock } from './clock.ts';
import { resolveConfig } from './config/resolve.ts';
import { InputError } from './errors.ts';
import { clusterCredentials } from './kube/access.ts';
import { Connection } from './kube/transport.ts';
import { dynamoTable } from './ledger/dynamo.ts';
import type { Table } from './ledger/table.ts';
import { createLogger } from './log.ts';
import { sqsQueues } from './loop/queues.ts';
import { createMetrics, type Metrics } from './metrics.ts';
import { createRuntime, type Runtime } from './runtime.ts';
import { openBackend } from './volumes/open.ts';

export function requiredEnv(name: string): string {
  const value = process.env[name];
  if (!value) throw new InputError(`the environment variable ${name} is not set`);
  return value;
}

interface AwsClientOptions {
  userAgentAppId: string;
  credentials: StaticCredentials | undefined;
  maxAttempts: number;
  cacheMiddleware: boolean;
  requestHandler: { connectionTimeout: number; requestTimeout: number; throwOnRequestTimeout: boolean };
}

/** The SDKs wait for ever by default. The application id names the caller in CloudTrail. */
export function awsClientOptions(component: string, requestTimeout = 10 * SECOND): AwsClientOptions {
  return {
    userAgentAppId: `stowage-${component}`,
    credentials: credentialsOverride(),
    maxAttempts: 3,
    cacheMiddleware: true,
    requestHandler: { connectionTimeout: requestTimeout, requestTimeout, throwOnRequestTimeout: true },
  };
}

export function sqsClient(component: string, requestTimeout?: number): SQSClient {
  return new SQSClient({ ...awsClientOptions(component, requestTimeout), useQueueUrlAsEndpoint: false });
}

export function ledgerTable(component: string): Table {
  return dynamoTable(new DynamoDBClient(awsClientOptions(component)), requiredEnv('STOWAGE_TABLE'));
}

/** Two deployments in one account must not set off each other's alarms. */
function deploymentMetrics(component: string): Metrics {
  const publish = createMetrics(component);
  const deployment = process.env.STOWAGE_DEPLOYMENT || 'local';
  return (values, dimensions) => publish(values, { deployment, ...dimensions });
}

/** The real world, as `serverless.yml` describes it to a function. */
export function runtimeFromEnvironment(component: string): Runtime {
  // The build writes the settings as JSON, which spares every cold start a YAML parser.
  const file = requiredEnv('STOWAGE_CONFIG');
  const config = resolveConfig(JSON.parse(readFileSync(file, 'utf8')), file);
  return createRuntime({
    config,
    clock: systemClock,
    random: Math.random,
    newId: randomUUID,
    log: createLogger(component),
    metrics: deploymentMetrics(component),
    table: ledgerTable(component),
    queues: sqsQueues(sqsClient(component), requiredEnv('STOWAGE_QUEUE_PREFIX')),
    connect: async (_, settings) => new Connection(await clusterCredentials(settings, component)).transport,
    openBackend: (cluster, driver, settings) =>
      openBackend({ component, cluster, driver, settings, eks: config.clusters.get(cluster)?.eks }),
  });
}

/** Built by the first invocation and kept, with its connections, for the later ones. */
export function lazyRuntime(component: string): () => Runtime {
  let runtime: Runtime | undefined;
  return () => {
    runtime ??= runtimeFromEnvironment(component);
    return runtime;
  };
}
