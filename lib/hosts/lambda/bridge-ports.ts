import { CloudWatchClient, PutMetricDataCommand } from '@aws-sdk/client-cloudwatch';
import { InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { awsClientOptions } from '../../aws/clients.ts';
import { SECOND } from '../../clock.ts';
import { requiredEnv } from '../../required-env.ts';
import type { BridgePorts } from '../ports.ts';
import { clientPorts } from './client-ports.ts';

export function lambdaInvoker(deployment: string): BridgePorts['invoke'] {
  // One retry covers a reset connection. More would come after the API server has given up, and only waste reservations.
  const client = new LambdaClient({ ...awsClientOptions('bridge'), maxAttempts: 2 });
  return async (name, event) => {
    const command = new InvokeCommand({ FunctionName: `${deployment}-${name}`, Payload: JSON.stringify(event) });
    const { FunctionError, Payload } = await client.send(command, { abortSignal: AbortSignal.timeout(10 * SECOND) });
    const result = JSON.parse(Payload?.transformToString() || 'null');
    if (FunctionError) throw new Error(`${name} failed: ${result?.errorMessage ?? FunctionError}`);
    if (!Array.isArray(result?.responses)) throw new Error(`${name} gave no answer`);
    return result;
  };
}

/** Sends counts to CloudWatch, where a cluster's alarms read them. */
function cloudWatchReporter(deployment: string, cluster: string): BridgePorts['heartbeat'] {
  const client = new CloudWatchClient(awsClientOptions('bridge'));
  const Dimensions = Object.entries({ deployment, cluster }).map(([Name, Value]) => ({ Name, Value }));
  return (counts) => {
    const MetricData = Object.entries(counts).map(([MetricName, Value]) => ({ MetricName, Value, Dimensions }));
    return client.send(new PutMetricDataCommand({ Namespace: 'Stowage', MetricData }));
  };
}

/** Builds the ports from the environment variables that the chart gives the bridge. */
export function bridgePorts(cluster: string): BridgePorts {
  const deployment = requiredEnv('STOWAGE_DEPLOYMENT');
  return {
    ...clientPorts('bridge', { table: `${deployment}-ledger`, queuePrefix: requiredEnv('STOWAGE_QUEUE_PREFIX') }),
    invoke: lambdaInvoker(deployment),
    heartbeat: cloudWatchReporter(deployment, cluster),
  };
}
