import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { Metrics as EmbeddedMetrics } from '@aws-lambda-powertools/metrics';
import middy from '@middy/core';
import type { Context } from 'aws-lambda';
import { awsClientOptions } from '../../aws/clients.ts';
import { openBackend, openProvider } from '../../backends/open.ts';
import { systemClock } from '../../clock.ts';
import { partialSettings, resolveConfig, type SettingsOwner } from '../../config/resolve.ts';
import { clusterCredentials } from '../../kube/access.ts';
import { Connection } from '../../kube/transport.ts';
import type { Table } from '../../ledger/table.ts';
import { createLogger } from '../../log.ts';
import { requiredEnv } from '../../required-env.ts';
import { Memo } from '../../runtime/memo.ts';
import { createRuntime, type Metrics, type Runtime } from '../../runtime/ports.ts';
import { keepHeapSmall, keepYoungGenerationSmall } from '../../small-heap.ts';
import type { LambdaRuntime } from './middleware.ts';
import { sqsClient, sqsQueues } from './queues.ts';
import { openTable } from './table.ts';

export function ledgerTable(component: string): Table {
  return openTable(requiredEnv('STOWAGE_TABLE'), awsClientOptions(component));
}

/** Each metric names its deployment, since two in one account must not set off each other's alarms. */
function deploymentMetrics(component: string): Metrics {
  const metrics = new EmbeddedMetrics({ namespace: 'Stowage', serviceName: component });
  const deployment = process.env.STOWAGE_DEPLOYMENT || 'local';
  return (values, dimensions) => {
    for (const [name, value] of Object.entries({ deployment, ...dimensions })) metrics.addDimension(name, value);
    for (const [name, value] of Object.entries(values)) {
      metrics.addMetric(name, name.endsWith('Seconds') ? 'Seconds' : 'Count', value);
    }
    metrics.publishStoredMetrics();
  };
}

/** Builds the ports from the environment variables that `serverless.yml` gives a function. */
function runtimeFromEnvironment(component: string, controllers: readonly SettingsOwner[]): LambdaRuntime {
  // The build writes the settings as JSON, which spares every cold start a YAML parser.
  const file = requiredEnv('STOWAGE_CONFIG');
  const config = resolveConfig(JSON.parse(readFileSync(file, 'utf8')), file, partialSettings(controllers));
  if (process.env.AWS_LAMBDA_FUNCTION_NAME) {
    keepHeapSmall();
    keepYoungGenerationSmall();
  }
  const table = ledgerTable(component);
  return createRuntime({
    config,
    clock: systemClock,
    random: Math.random,
    newId: randomUUID,
    log: createLogger(component),
    metrics: deploymentMetrics(component),
    table,
    queues: sqsQueues(sqsClient(component), requiredEnv('STOWAGE_QUEUE_PREFIX')),
    connect: async (_, settings) => new Connection(await clusterCredentials(settings, component)).transport,
    openBackend: (cluster, driver, settings) =>
      openBackend({ component, cluster, driver, settings, eks: config.clusters.get(cluster)?.eks, table }),
    openProvider,
  });
}

type Handler<Event, Answer> = (event: Event, context: Context) => Promise<Answer>;

/**
 * Returns a function's Lambda handler. The first invocation builds the runtime, and later ones reuse it and its
 * connections. `controllers` are those whose sections of the settings the function reads. There is one runtime per log
 * stream, because `stowage dev` runs many execution environments in one process, and they must share no more than
 * Lambda's do.
 */
export function withRuntime<Event, Answer>(
  component: string,
  controllers: readonly SettingsOwner[],
  createHandler: (runtime: LambdaRuntime) => Handler<Event, Answer>,
): Handler<Event, Answer> {
  const environments = new Memo();
  const create = (): Handler<Event, Answer> => createHandler(runtimeFromEnvironment(component, controllers));
  return async (event, context) => environments.get(context.logStreamName, create)(event, context);
}

/** The handler of a function that has no queue: the bridge invokes admission, and a schedule invokes the sweep. */
export function directHandler<Event, Answer>(
  component: string,
  controllers: readonly SettingsOwner[],
  run: (runtime: Runtime, event: Event) => Promise<Answer>,
): Handler<Event, Answer> {
  return withRuntime(component, controllers, (runtime) =>
    middy<Event, Answer>().handler((event) => run(runtime, event)),
  );
}
