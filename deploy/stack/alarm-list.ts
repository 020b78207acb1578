import { enabledControllers, WEBHOOKS } from '../../functions/index.ts';
import { adoptableDrivers } from '../../lib/adoption/election.ts';
import type { ClusterSettings, Config } from '../../lib/config/schema.ts';
import { MAX_SILENCE_SECONDS } from '../../lib/health/report.ts';
import { type StackFunction, stackFunctions } from './functions.ts';
import { bridgeMetric, functionMetric, type Metric, ownMetric, queueDepth } from './metrics.ts';
import { isAdmission } from './names.ts';

/** Something that an operator must act on. Retries and old entries are not: one tenant's bad claim causes both. */
export interface Alarm {
  /** Also its heading in docs/runbook.md. */
  kind: string;
  /** The queue or function that it watches, if there is one alarm for each. */
  subject?: string;
  cluster?: string;
  meaning: string;
  metric: Metric;
  /** It goes off above this, or, with `silence`, when nothing at all is reported. */
  above: number | 'silence';
  /** In so many minutes out of so many. */
  minutes: [number, number];
}

/** Reviews can be rare, and each one that fails has refused a user. */
function admissionAlarms(subject: string): Alarm[] {
  const common: Pick<Alarm, 'subject' | 'above' | 'minutes'> = { subject, above: 0, minutes: [2, 15] };
  return [
    {
      ...common,
      kind: 'admission-errors',
      meaning: `Invocations of ${subject} fail or time out`,
      metric: functionMetric(subject, 'Errors'),
    },
    {
      ...common,
      kind: 'throttles',
      meaning: `Lambda refuses to run ${subject}`,
      metric: functionMetric(subject, 'Throttles'),
    },
  ];
}

/** These functions run at least once a minute, so a fault that lasts shows in each. */
function workerAlarms({ name: subject, consumes, sendsTo }: StackFunction): Alarm[] {
  const errors: Alarm = {
    kind: 'function-errors',
    subject,
    meaning: `Invocations of ${subject} fail or time out`,
    metric: functionMetric(subject, 'Errors'),
    above: 0,
    minutes: [3, 5],
  };
  if (!consumes) return [errors];
  const deadLetters: Alarm = {
    kind: 'dead-letters',
    subject,
    meaning: `Messages for ${subject} could not be handled`,
    metric: queueDepth(`${consumes}-dead`),
    above: 0,
    minutes: [1, 5],
  };
  const recursion: Alarm = {
    kind: 'recursion',
    subject,
    meaning: `Lambda took the messages that ${subject} sends itself for a loop, and dropped an invocation`,
    metric: functionMetric(subject, 'RecursiveInvocationsDropped'),
    above: 0,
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
  above: 0,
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
    above: 0,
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
  // A claim that has long been refused looks stuck to one sweep, if that meets it as its volume is at last made.
  kind: 'stuck-entry',
  meaning: 'A volume has no PV, or cannot be deleted without its Secret',
  metric: ownMetric('sweep', 'StuckEntries', 'Maximum'),
  above: 0,
  minutes: [4, 5],
};

const FAIL_BACK_ALARM: Alarm = {
  kind: 'fail-back',
  meaning: 'Stowage has stopped renewing the Leases of an adopted driver',
  metric: ownMetric('sweep', 'FailedBackDrivers', 'Maximum'),
  above: 0,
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
