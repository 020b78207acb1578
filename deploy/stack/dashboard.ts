import type { Config } from '../../lib/config/schema.ts';
import { canBeStuck, reviewedClusters } from './alarms.ts';
import { controllersOf, namesOf, stackFunctions } from './functions.ts';
import { bridgeMetric, functionMetric, type Metric, ownMetric, queueDepth } from './metrics.ts';
import { DEPLOYMENT, isAdmission } from './names.ts';

function graph(title: string, subjects: readonly string[], metricOf: (subject: string) => Metric): object[] {
  if (subjects.length === 0) return [];
  const metrics = subjects.map((label) => {
    const { namespace, name, dimensions, stat } = metricOf(label);
    return [namespace, name, ...Object.entries(dimensions).flat(), { label, stat }];
  });
  const properties = { title, metrics, period: 60, region: '${AWS::Region}' };
  return [{ type: 'metric', width: 8, height: 6, properties }];
}

export function dashboard(config: Config): object {
  const clusters = [...config.clusters.keys()];
  const functions = namesOf(stackFunctions(config));
  const controllers = controllersOf(stackFunctions(config));
  const widgets = [
    graph('Keys done', controllers, (controller) => ownMetric(controller, 'Done')),
    graph('Retries', controllers, (controller) => ownMetric(controller, 'Retries')),
    graph('Messages waiting', controllers, queueDepth),
    graph('Ledger entries in the fullest cluster', ['entries'], () => ownMetric('sweep', 'LedgerEntries', 'Maximum')),
    graph('Oldest ledger entry', ['age'], () => ownMetric('sweep', 'OldestEntryAgeSeconds', 'Maximum')),
    graph('Longest silence of a consumer', ['seconds'], () => ownMetric('sweep', 'ConsumerSilenceSeconds', 'Maximum')),
    graph('Failed probes', ['controllers'], () => ownMetric('sweep', 'FailedProbes', 'Maximum')),
    graph('Stuck entries', canBeStuck(config) ? ['entries'] : [], () => ownMetric('sweep', 'StuckEntries', 'Maximum')),
    graph('Dead letters', controllers, (controller) => queueDepth(`${controller}-dead`)),
    graph('Bridge heartbeats', clusters, (cluster) => bridgeMetric(cluster, 'BridgeHeartbeats')),
    graph('Failed reviews', reviewedClusters(config), (cluster) => bridgeMetric(cluster, 'AdmissionErrors')),
    graph('Admission time, p99', functions.filter(isAdmission), (name) => functionMetric(name, 'Duration', 'p99')),
    ...['Invocations', 'Errors', 'Throttles'].map((title) =>
      graph(title, functions, (name) => functionMetric(name, title)),
    ),
  ].flat();
  return {
    Type: 'AWS::CloudWatch::Dashboard',
    Properties: {
      // Dashboards are not regional, so two regions' stacks need two names.
      DashboardName: { 'Fn::Sub': `${DEPLOYMENT}-\${AWS::Region}` },
      DashboardBody: { 'Fn::Sub': JSON.stringify({ widgets }) },
    },
  };
}
