import { enabledControllers, WEBHOOKS } from '../../functions/index.ts';
import { adoptableDrivers } from '../../lib/adoption/election.ts';
import type { ClusterSettings, Config } from '../../lib/config/schema.ts';
import { MAX_SILENCE_SECONDS } from '../../lib/health/report.ts';
import { type StackFunction, stackFunctions } from './functions.ts';
import { bridgeMetric, functionMetric, type Metric, ownMetric, queueDepth } from './metrics.ts';
import { clusterId, DEPLOYMENT, isAdmission, logicalId, type Resources } from './names.ts';
import type { StackOptions } from './options.ts';

/** Something that an operator must act on. Retries and old entries are not: one tenant's bad claim causes both. */
interface Alarm {
  /** Also its heading in docs/runbook.md. */
  kind: string;
  /** The queue or function that it watches, if there is one alarm for each. */
  subject?: string;
  cluster?: string;
  meaning: string;
  metric: Metric;
  /** It fires above this value, which is 0 by default, or with `silence` when nothing at all is reported. */
  above?: number | 'silence';
  /** CloudWatch's DatapointsToAlarm and EvaluationPeriods. */
  minutes: [number, number];
}

const functionErrors = (subject: string): Pick<Alarm, 'subject' | 'meaning' | 'metric'> => ({
  subject,
  meaning: `Invocations of ${subject} fail or time out`,
  metric: functionMetric(subject, 'Errors'),
});

/** Admission reviews can be rare, and each one that fails has refused a user, so these look further back. */
const admissionAlarms = (subject: string): Alarm[] => [
  { kind: 'admission-errors', ...functionErrors(subject), minutes: [2, 15] },
  {
    kind: 'throttles',
    subject,
    meaning: `Lambda refuses to run ${subject}`,
    metric: functionMetric(subject, 'Throttles'),
    minutes: [2, 15],
  },
];

/** These functions run at least once a minute, so a fault that lasts shows in each. */
function workerAlarms({ name: subject, consumes, sendsTo }: StackFunction): Alarm[] {
  const errors: Alarm = { kind: 'function-errors', ...functionErrors(subject), minutes: [3, 5] };
  if (!consumes) return [errors];
  const deadLetters: Alarm = {
    kind: 'dead-letters',
    subject,
    meaning: `Messages for ${subject} could not be handled`,
    metric: queueDepth(`${consumes}-dead`),
    minutes: [1, 5],
  };
  const recursion: Alarm = {
    kind: 'recursion',
    subject,
    meaning: `Lambda took the messages that ${subject} sends itself for a loop, and dropped an invocation`,
    metric: functionMetric(subject, 'RecursiveInvocationsDropped'),
    minutes: [1, 15],
  };
  return [errors, deadLetters, ...(sendsTo.includes(consumes) ? [recursion] : [])];
}

const silentBridge = (cluster: string): Alarm => ({
  kind: 'silent-bridge',
  cluster,
  meaning: `No bridge in ${cluster} has reported itself well for five minutes`,
  metric: bridgeMetric(cluster, 'BridgeHeartbeats'),
  above: 'silence',
  minutes: [5, 5],
});

const failedReviews = (cluster: string): Alarm => ({
  kind: 'failed-reviews',
  cluster,
  meaning: `Admission reviews in ${cluster} end in an error`,
  metric: bridgeMetric(cluster, 'AdmissionErrors'),
  minutes: [2, 15],
});

const SWEEP_ALARMS: Alarm[] = [
  {
    // SQS's own metrics cannot tell a stopped consumer from an idle one, or a neglected message from a deferred one.
    kind: 'stopped-consumer',
    meaning: "A controller has answered none of the sweep's probes for three minutes",
    metric: ownMetric('sweep', 'ConsumerSilenceSeconds', 'Maximum'),
    above: MAX_SILENCE_SECONDS,
    minutes: [1, 2],
  },
  {
    kind: 'failed-probe',
    meaning: 'A controller cannot reach a cluster, the ledger or a driver, or has lost a right',
    metric: ownMetric('sweep', 'FailedProbes', 'Maximum'),
    minutes: [3, 4],
  },
  {
    kind: 'silent-sweep',
    meaning: 'The sweep has not run for five minutes',
    metric: functionMetric('sweep', 'Invocations'),
    above: 'silence',
    minutes: [5, 5],
  },
];

const STUCK_ALARM: Alarm = {
  // One sweep is not enough: an old claim looks stuck in the moment between its volume's creation and its PV's.
  kind: 'stuck-entry',
  meaning: 'A volume has no PV, or cannot be deleted without its Secret',
  metric: ownMetric('sweep', 'StuckEntries', 'Maximum'),
  minutes: [4, 5],
};

const FAIL_BACK_ALARM: Alarm = {
  kind: 'fail-back',
  meaning: 'Stowage has stopped renewing the Leases of an adopted driver',
  metric: ownMetric('sweep', 'FailedBackDrivers', 'Maximum'),
  minutes: [2, 3],
};

/** The clusters that have a webhook. */
export const reviewedClusters = ({ clusters }: Config): string[] =>
  [...clusters].filter(([, settings]) => WEBHOOKS.some(({ enabled }) => enabled(settings))).map(([name]) => name);

export const canBeStuck = ({ clusters }: Config): boolean =>
  clusters.values().some((settings) => enabledControllers(settings).some(({ stuck }) => stuck));

const canAdopt = (settings: ClusterSettings): boolean =>
  adoptableDrivers(settings).length > 0 && enabledControllers(settings).some(({ replaces }) => replaces);

export function alarmsFor(config: Config): Alarm[] {
  return [
    ...stackFunctions(config).flatMap((each) =>
      isAdmission(each.name) ? admissionAlarms(each.name) : workerAlarms(each),
    ),
    ...config.clusters.keys().map(silentBridge),
    ...reviewedClusters(config).map(failedReviews),
    ...SWEEP_ALARMS,
    ...(canBeStuck(config) ? [STUCK_ALARM] : []),
    ...(config.clusters.values().some(canAdopt) ? [FAIL_BACK_ALARM] : []),
  ];
}

const PERIOD_SECONDS = 60;

const identityOf = ({ namespace, name, dimensions }: Metric): object => ({
  Namespace: namespace,
  MetricName: name,
  Dimensions: Object.entries(dimensions).map(([Name, Value]) => ({ Name, Value })),
});

/**
 * Where data is missing, CloudWatch looks further back for some, by a span that it does not let one set. Filling the
 * gaps with zeros makes a silence count from its first minute.
 */
function whileSilent(metric: Metric): object {
  const MetricStat = { Metric: identityOf(metric), Period: PERIOD_SECONDS, Stat: metric.stat };
  return {
    Metrics: [
      { Id: 'reported', MetricStat, ReturnData: false },
      { Id: 'filled', Expression: 'FILL(reported, 0)', Label: metric.name, ReturnData: true },
    ],
    ComparisonOperator: 'LessThanThreshold',
    Threshold: 1,
    TreatMissingData: 'breaching',
  };
}

const whileAbove = (metric: Metric, Threshold = 0): object => ({
  ...identityOf(metric),
  Statistic: metric.stat,
  Period: PERIOD_SECONDS,
  ComparisonOperator: 'GreaterThanThreshold',
  Threshold,
  TreatMissingData: 'notBreaching',
});

function runbookEntry(kind: string, { runbookUrl }: StackOptions): string {
  return runbookUrl ? `${runbookUrl.replace(/#.*/, '')}#${kind}` : `the stowage package's docs/runbook.md#${kind}`;
}

function resourceOf({ kind, subject, cluster, meaning, metric, above, minutes }: Alarm, options: StackOptions): object {
  return {
    Type: 'AWS::CloudWatch::Alarm',
    Properties: {
      AlarmName: [DEPLOYMENT, kind, subject ?? cluster].filter(Boolean).join('-'),
      AlarmDescription: `${meaning}. See ${runbookEntry(kind, options)}`,
      ...(above === 'silence' ? whileSilent(metric) : whileAbove(metric, above)),
      DatapointsToAlarm: minutes[0],
      EvaluationPeriods: minutes[1],
      AlarmActions: [{ Ref: 'AlarmTopic' }],
      OKActions: [{ Ref: 'AlarmTopic' }],
    },
  };
}

export function alarms(config: Config, options: StackOptions): Resources {
  const idOf = ({ kind, subject = '', cluster }: Alarm): string =>
    `${cluster ? clusterId(cluster) : logicalId(subject)}${logicalId(kind)}Alarm`;
  return {
    AlarmTopic: { Type: 'AWS::SNS::Topic', Properties: { TopicName: `${DEPLOYMENT}-alarms` } },
    ...Object.fromEntries(alarmsFor(config).map((alarm) => [idOf(alarm), resourceOf(alarm, options)])),
  };
}
