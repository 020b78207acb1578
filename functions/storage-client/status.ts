import { listNames } from '../../lib/kube/events.ts';
import { isTerminating } from '../../lib/kube/objects.ts';
import { type Cause, type ClientStatus, type Condition, type Remark, refKey, type StorageClient } from './resource.ts';

export type Finding = Omit<Condition, 'lastTransitionTime' | 'observedGeneration'>;

/** What a run has learned. A field that is absent stays as it is, and one that is `undefined` goes. */
export type StatusChange = Omit<ClientStatus, 'phase' | 'conditions'> & { findings?: Finding[] };

export const holds = (type: Finding['type'], reason: string, message: string): Finding => ({
  type,
  status: 'True',
  reason,
  message,
});

export const fails = (type: Finding['type'], { reason, message }: Cause): Finding => ({
  type,
  status: 'False',
  reason,
  message: message.slice(0, 2048),
});

/** Skips that may pass by themselves, as opposed to those that are the client's policy. */
const FAILURES = new Map([
  ['Malformed', 'MalformedState'],
  ['Failed', 'ApplyFailed'],
  ['Terminating', 'Replacing'],
]);

export function syncFindings(applied: number, skipped: Remark[]): { synced: Finding; failure?: Cause } {
  if (skipped.length === 0) return { synced: holds('Synced', 'Applied', `All ${applied} objects are applied`) };
  const describe = (remarks: Remark[]): string =>
    listNames(
      remarks.map((remark) => `${refKey(remark)} (${remark.message})`),
      3,
    );
  const [failure] = [...FAILURES].flatMap(([skip, reason]) => {
    const failed = skipped.filter((remark) => remark.reason === skip);
    return failed.length > 0 ? [{ reason, message: `Not applied: ${describe(failed)}` }] : [];
  });
  const cause = failure ?? { reason: 'ObjectsSkipped', message: `Skipped: ${describe(skipped)}` };
  return { synced: fails('Synced', cause), failure };
}

function phaseOf(client: StorageClient, { id, conditions }: ClientStatus): ClientStatus['phase'] {
  if (isTerminating(client)) return 'Offboarding';
  const synced = conditions?.some(({ type }) => type === 'Synced');
  if (!id || !synced) return 'Initializing';
  return conditions?.some(({ type, status }) => type === 'Connected' && status === 'True')
    ? 'Connected'
    : 'Disconnected';
}

/** `generation` is the one that the run acted on, which `client` may since have passed. */
export function nextStatus(
  client: StorageClient,
  { findings = [], ...fields }: StatusChange,
  generation: number | undefined,
  now: number,
): ClientStatus {
  const conditions = new Map(client.status?.conditions?.map((condition) => [condition.type, condition]));
  const time = new Date(now).toISOString().replace(/\.\d+/, '');
  for (const finding of findings) {
    const before = client.status?.conditions?.find(({ type }) => type === finding.type);
    const lastTransitionTime = before?.status === finding.status ? before.lastTransitionTime : time;
    conditions.set(finding.type, { ...finding, lastTransitionTime, observedGeneration: generation });
  }
  const status = { ...client.status, ...fields, conditions: [...conditions.values()] };
  const next = Object.entries({ ...status, phase: phaseOf(client, status) });
  return Object.fromEntries(next.filter(([, value]) => !Array.isArray(value) || value.length > 0));
}
