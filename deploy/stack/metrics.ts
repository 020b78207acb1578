import { DEPLOYMENT } from './names.ts';

export interface Metric {
  namespace: string;
  name: string;
  dimensions: Record<string, string>;
  stat: 'Sum' | 'Maximum' | 'p99';
}

export function functionMetric(functionName: string, name: string, stat: Metric['stat'] = 'Sum'): Metric {
  return { namespace: 'AWS/Lambda', name, dimensions: { FunctionName: `${DEPLOYMENT}-${functionName}` }, stat };
}

export function queueDepth(queue: string): Metric {
  const dimensions = { QueueName: `${DEPLOYMENT}-${queue}` };
  return { namespace: 'AWS/SQS', name: 'ApproximateNumberOfMessagesVisible', dimensions, stat: 'Maximum' };
}

/** A metric that a function writes to its log. */
export function ownMetric(service: string, name: string, stat: Metric['stat'] = 'Sum'): Metric {
  return { namespace: 'Stowage', name, dimensions: { deployment: DEPLOYMENT, service }, stat };
}

/** A metric that a cluster's bridge sends with its heartbeat. */
export function bridgeMetric(cluster: string, name: string): Metric {
  return { namespace: 'Stowage', name, dimensions: { deployment: DEPLOYMENT, cluster }, stat: 'Sum' };
}
