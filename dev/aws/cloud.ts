import { join } from 'node:path';
import { functionsFor, readService } from '../../deploy/stack/service.ts';
import { SETTINGS_SCHEMA } from '../../functions/index.ts';
import { MINUTE, systemClock } from '../../lib/clock.ts';
import { loadConfig } from '../../lib/config/load.ts';
import { digest } from '../../lib/digest.ts';
import { errorFields, errorMessage } from '../../lib/errors.ts';
import { ledgerTable } from '../../lib/hosts/lambda/environment.ts';
import type { Table } from '../../lib/ledger/table.ts';
import type { Logger } from '../../lib/log.ts';
import { type Invoke, loadFunction } from './lambda.ts';
import { pollQueue } from './poller.ts';
import { ensureQueues, ensureTable } from './provision.ts';
import { startEmbeddedStores } from './stores.ts';

/** The stack of `serverless.yml`, on this machine. */
export interface LocalCloud {
  /** What another process needs in its environment to reach the same queues and ledger. It holds no secret. */
  env: Record<string, string>;
  table: Table;
  invoke(functionName: string, event: unknown): Promise<unknown>;
  /** Polls the queues and fires the schedules until `signal` aborts, then lets the invocations finish. */
  run(signal: AbortSignal): Promise<unknown>;
}

function endpointFor(service: 'SQS' | 'DYNAMODB'): string | undefined {
  return process.env[`AWS_ENDPOINT_URL_${service}`] || process.env.AWS_ENDPOINT_URL;
}

async function everyRate(schedule: string, invoke: Invoke, log: Logger, signal: AbortSignal): Promise<void> {
  const minutes = /^rate\((\d+) minutes?\)$/.exec(schedule)?.[1];
  if (!minutes) throw new Error(`serverless.yml: the local stack cannot follow the schedule ${schedule}`);
  while (!signal.aborted) {
    const next = systemClock.sleep(Number(minutes) * MINUTE, signal);
    const time = new Date().toISOString();
    await invoke({ source: 'aws.events', 'detail-type': 'Scheduled Event', time, detail: {} }).catch((error: unknown) =>
      log.error({ ...errorFields(error) }, 'invocation failed'),
    );
    await next;
  }
}

/** Sets up this process's environment as Lambda would, since that is all that the handlers read. */
export async function startLocalCloud(stateDirectory: string, configFile: string, log: Logger): Promise<LocalCloud> {
  // Stacks that share an endpoint, as in the tests on LocalStack, need distinct names for their queues and table.
  const service = readService(process.env.STOWAGE_DEV_ISOLATE ? `dev-${digest(stateDirectory)}` : 'dev');
  const definitions = functionsFor(loadConfig(configFile, SETTINGS_SCHEMA));
  const external = endpointFor('SQS') && endpointFor('DYNAMODB');
  const stores = external ? undefined : await startEmbeddedStores(join(stateDirectory, 'ledger'));
  const env: Record<string, string> = {
    AWS_ENDPOINT_URL_SQS: endpointFor('SQS') || (stores?.sqs ?? ''),
    AWS_ENDPOINT_URL_DYNAMODB: endpointFor('DYNAMODB') || (stores?.dynamodb ?? ''),
    AWS_REGION: process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || 'us-east-1',
    AWS_EC2_METADATA_DISABLED: 'true',
    STOWAGE_CONFIG: configFile,
    STOWAGE_TABLE: service.table.TableName,
  };
  Object.assign(process.env, env, { POWERTOOLS_METRICS_DISABLED: 'true' });
  // A selected profile must not log the local stack in to a real account, but a kubeconfig's plugin may need it.
  if (process.env.AWS_PROFILE || !process.env.AWS_ACCESS_KEY_ID) process.env.STOWAGE_DUMMY_CREDENTIALS = 'true';

  const [queues, , loaded] = await Promise.all([
    ensureQueues(service),
    ensureTable(service),
    Promise.all(
      Object.entries(definitions).map(async ([name, spec]) => [name, await loadFunction(name, spec)] as const),
    ),
  ]).catch((cause: unknown) => {
    const where = stores ? `in ${stateDirectory}` : `at ${env.AWS_ENDPOINT_URL_DYNAMODB}, which AWS_ENDPOINT_URL names`;
    throw new Error(`could not set up the queues, the ledger and the functions ${where}: ${errorMessage(cause)}`, {
      cause,
    });
  });
  const functions = new Map(loaded);
  env.STOWAGE_QUEUE_PREFIX = ([...queues.values()][0]?.url ?? '').replace(/[^/]*$/, service.prefix);
  process.env.STOWAGE_QUEUE_PREFIX = env.STOWAGE_QUEUE_PREFIX;

  const invoke: LocalCloud['invoke'] = async (name, event) => {
    const call = functions.get(name);
    if (!call) throw new Error(`there is no function ${name} under these settings`);
    return call(event);
  };
  const run: LocalCloud['run'] = (signal) =>
    Promise.all(
      Object.entries(definitions).flatMap(([name, { events = [] }]) =>
        events.map(({ sqs, schedule = '' }) => {
          const call: Invoke = (event) => invoke(name, event);
          const queue = sqs && queues.get(sqs.arn['Fn::GetAtt'][0]);
          const own = log.child({ function: name });
          return queue ? pollQueue(queue, sqs, call, own, signal) : everyRate(schedule, call, own, signal);
        }),
      ),
    );
  return { env, table: ledgerTable('dev'), invoke, run };
}
