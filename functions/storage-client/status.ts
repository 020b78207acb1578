import { isConditionTrue, setConditions } from '../../lib/kube/conditions.ts';
import { isTerminating } from '../../lib/kube/objects.ts';
import { listNames } from '../../lib/list-names.ts';
import { describeKey } from '../../lib/runtime/request.ts';
import type { Cause, ClientStatus, Condition, ObjectStatus, StorageClient } from './resource.ts';

export type ConditionChange = Omit<Condition, 'lastTransitionTime' | 'observedGeneration'>;

/** A change to the status. A field that is absent stays as it is, and one that is `undefined` is removed. */
export type StatusChange = Omit<ClientStatus, 'phase' | 'conditions'> & { conditions?: ConditionChange[] };

export const conditionTrue = (type: ConditionChange['type'], reason: string, message: string): ConditionChange => ({
  type,
  status: 'True',
  reason,
  message,
});

export const conditionFalse = (type: ConditionChange['type'], { reason, message }: Cause): ConditionChange => ({
  type,
  status: 'False',
  reason,
  message: message.slice(0, 2048),
});

/** The reasons for a skip that count as a failure and are retried, each with the condition's reason. */
const FAILURES = new Map([
  ['Malformed', 'MalformedState'],
  ['Failed', 'ApplyFailed'],
  ['Terminating', 'Replacing'],
]);

export function syncConditions(applied: number, skipped: ObjectStatus[]): { synced: ConditionChange; failure?: Cause } {
  if (skipped.length === 0) return { synced: conditionTrue('Synced', 'Applied', `All ${applied} objects are applied`) };
  const withCause = (object: ObjectStatus): string => `${describeKey(object)} (${object.message})`;
  const describe = (objects: ObjectStatus[]): string => listNames(objects.map(withCause), 3);
  const [failure] = [...FAILURES].flatMap(([skip, reason]) => {
    const failed = skipped.filter((object) => object.reason === skip);
    return failed.length > 0 ? [{ reason, message: `Not applied: ${describe(failed)}` }] : [];
  });
  const cause = failure ?? { reason: 'ObjectsSkipped', message: `Skipped: ${describe(skipped)}` };
  return { synced: conditionFalse('Synced', cause), failure };
}

function phaseOf(client: StorageClient, { id, conditions }: ClientStatus): ClientStatus['phase'] {
  if (isTerminating(client)) return 'Offboarding';
  const synced = conditions?.some(({ type }) => type === 'Synced');
  if (!id || !synced) return 'Initializing';
  return isConditionTrue(conditions, 'Connected') ? 'Connected' : 'Disconnected';
}

/** `generation` is the one that this attempt acted on. `client` may have a later one by now. */
export function nextStatus(
  client: StorageClient,
  { conditions: changes = [], ...fields }: StatusChange,
  generation: number | undefined,
  now: number,
): ClientStatus {
  const observed = changes.map((change) => ({ ...change, observedGeneration: generation }));
  const status = { ...client.status, ...fields, conditions: setConditions(client.status?.conditions, observed, now) };
  const next = Object.entries({ ...status, phase: phaseOf(client, status) });
  return Object.fromEntries(next.filter(([, value]) => !Array.isArray(value) || value.length > 0));
}
