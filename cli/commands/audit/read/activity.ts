import type { KubeObject, Pod } from '../../../../lib/kube/objects.ts';
import { type Activity, latest, type Time } from '../inventory.ts';
import { type Fields, isFields } from './references.ts';
import { timeOf } from './summarize.ts';

/** A workload or a custom resource. No field of the latter has a known type. */
export interface Runnable extends KubeObject {
  spec?: unknown;
  status?: unknown;
}

const FINISHED = /^(succeeded|successful|failed|error|completed?|finished|cancell?ed)$/i;
const STOPPED = /^(stopped|halted|hibernat(ed|ing)|paused|suspended)$/i;
const RUNNING = /^(running|starting|migrating|.*in_?progress)$/i;
/** `completionTime`, `finishedAt`, `lastScheduleTime`. */
const RUN_TIME = /^(finish|complet|stop|end|terminat|last_?(schedul|success|activ|run|backup|execut))/i;
const SCHEDULE = /^(schedules?|cron(Schedule|Expression|Spec)?)$/;

/** The fields of a spec that stop its pods, with the value that does. */
const SWITCHES: [field: string, off: unknown][] = [
  ['running', false],
  ['started', false],
  ['runStrategy', 'Halted'],
  ['stopped', true],
  ['hibernate', true],
];

const fieldsOf = (value: unknown): Fields => (isFields(value) ? value : {});

const conditionsOf = ({ status }: Runnable): Fields[] => [fieldsOf(status).conditions ?? []].flat().map(fieldsOf);

const lastTransition = (object: Runnable): Time =>
  latest(conditionsOf(object).map(({ lastTransitionTime }) => timeOf(lastTransitionTime)));

const lastRun = ({ status }: Runnable): Time =>
  latest(Object.entries(fieldsOf(status)).map(([key, value]) => (RUN_TIME.test(key) ? timeOf(value) : undefined)));

/**
 * When a field of the spec last changed, at the latest: its field manager's last write. The scale subresource records
 * no time, so the last write to the status stands in for it.
 */
function unchangedSince({ metadata: { managedFields = [] } }: KubeObject, field: string): Time {
  const managers = managedFields.filter(({ fieldsV1 }) => `f:${field}` in fieldsOf(fieldsOf(fieldsV1)['f:spec']));
  const ofStatus = managedFields.filter(({ subresource }) => subresource === 'status');
  return latest(managers.map(({ time }) => timeOf(time))) ?? latest(ofStatus.map(({ time }) => timeOf(time)));
}

/** A workload that is not switched off wants pods, unless a schedule starts them. */
export function activityOfWorkload(workload: Runnable): Activity {
  const activity = activityOf(workload);
  return activity.state === 'standing' ? { state: 'running', lastRan: unchangedSince(workload, 'replicas') } : activity;
}

export function activityOfPod(pod: Pod): Activity {
  const { phase = '', containerStatuses = [], initContainerStatuses = [] } = pod.status ?? {};
  if (!FINISHED.test(phase)) return { state: 'running' };
  const ends = [...initContainerStatuses, ...containerStatuses].map(({ state }) =>
    timeOf(state?.terminated?.finishedAt),
  );
  return { state: 'finished', lastRan: latest(ends) ?? lastTransition(pod) };
}

function isScheduled(spec: Fields): boolean {
  const hasSchedule = (fields: Fields): boolean => Object.keys(fields).some((key) => SCHEDULE.test(key) && fields[key]);
  return hasSchedule(spec) || hasSchedule(fieldsOf(spec.trigger));
}

/** Tekton and Knative set `Succeeded` to False on failure, and to Unknown until the end. */
const isFinal = ({ type, status }: Fields): boolean =>
  type === 'Succeeded' ? status !== 'Unknown' : status === 'True' && /^(Completed?|Failed)$/.test(String(type));

/** Reads an object's state by the conventions that Kubernetes' workloads and most operators share. */
export function activityOf(object: Runnable): Activity {
  const [spec, status] = [fieldsOf(object.spec), fieldsOf(object.status)];
  const phases = [status.phase, status.state, status.printableStatus].filter((each) => typeof each === 'string');
  const isIn = (pattern: RegExp): boolean => phases.some((phase) => pattern.test(phase));
  const lastRan = lastRun(object);
  const endedAt = lastRan ?? lastTransition(object);

  // `lastSyncTime` counts as a run only for a scheduled object, such as a replicator. Otherwise it is a deployment
  // tool's, which never touches the volume.
  const lastSync = latest([lastRan, timeOf(status.lastSyncTime)]);
  if (isScheduled(spec)) return { state: spec.suspend || spec.paused ? 'suspended' : 'scheduled', lastRan: lastSync };
  if (isIn(FINISHED) || timeOf(status.completionTime) || conditionsOf(object).some(isFinal))
    return { state: 'finished', lastRan: endedAt };
  if (spec.replicas === 0) return { state: 'scaled to zero', lastRan: unchangedSince(object, 'replicas') };
  const [off] = SWITCHES.find(([field, value]) => spec[field] === value) ?? [];
  if (off) return { state: 'stopped', lastRan: endedAt ?? unchangedSince(object, off) };
  if (isIn(STOPPED)) return { state: 'stopped', lastRan: endedAt };
  if (spec.suspend === true) return { state: 'suspended', lastRan };
  const isUnderWay = isIn(RUNNING) || conditionsOf(object).some(({ type }) => type === 'Succeeded');
  return { state: isUnderWay ? 'running' : 'standing', lastRan };
}
