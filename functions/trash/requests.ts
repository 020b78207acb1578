import { MINUTE, SECOND } from '../../lib/clock.ts';
import { digest } from '../../lib/digest.ts';
import { EXPIRES_AT, TRASH_NAMESPACE } from '../../lib/hold/names.ts';
import type { ObjectName } from '../../lib/kube/client.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { readClusterRestoredAt } from '../../lib/ledger/mark.ts';
import type { Cluster } from '../../lib/runtime/ports.ts';
import type { Task } from '../../lib/runtime/request.ts';
import { type Result, requeueAfter } from '../../lib/runtime/result.ts';
import { GRACE, LONGEST_GAP } from './hold/outage.ts';
import { listOldRecords } from './old-records.ts';

export const OLD_RECORD = 'TrashRecord';
export const PULSE = 'TrashPulse';
export const PUBLISHED = 'TrashedVolume';
export const WARNINGS = 'TrashWarnings';
export const NAMESPACE_LABELS = 'TrashLabels';
export const TASK_KINDS = [persistentVolumes.kind, OLD_RECORD, PULSE, PUBLISHED, WARNINGS, NAMESPACE_LABELS];

/** A held PV may be written anew under another UID, so it goes by its name. */
const named = (kind: string, name: string): Task => ({
  type: 'task',
  kind,
  namespace: '',
  name,
  id: digest([kind, name]),
});

export const volumeRequest = (name: string): Task => named(persistentVolumes.kind, name);
export const migrationRequest = (name: string): Task => named(OLD_RECORD, name);
export const labelsRequest = (namespace: string): Task => named(NAMESPACE_LABELS, namespace);
export const warningsRequest = (namespace: string): Task => ({ ...named(WARNINGS, namespace), namespace });
export const publishRequest = ({ namespace = '', name }: ObjectName): Task => ({
  type: 'task',
  kind: PUBLISHED,
  namespace,
  name,
  id: digest([PUBLISHED, namespace, name]),
});

export const PLACEHOLDER_IN_THE_WAY: Result = requeueAfter(SECOND, 'the placeholder of an earlier hold has yet to go');

/** A sweep runs every minute, and the reconciler waits out the rest. */
export const LOOK_AHEAD = 90 * SECOND;

/** The API server selects the holds that expire soon, so those that do not cost a sweep nothing. */
export async function dueRequests(cluster: Cluster): Promise<Task[]> {
  const now = Math.round(cluster.clock.now());
  // The ledger knows only the last restore, so what came back with etcd loses its expiry at once.
  const isJustRestored = now - (await readClusterRestoredAt(cluster)) < GRACE;
  const labelSelector = isJustRestored ? EXPIRES_AT : `${EXPIRES_AT}<${now + GRACE + LONGEST_GAP + MINUTE}`;
  const [soon, old] = await Promise.all([
    cluster.kube.listAs(claims, { namespace: TRASH_NAMESPACE, labelSelector, metadataOnly: true }, ({ metadata }) => ({
      name: metadata.name,
      expiresAt: Number(metadata.labels?.[EXPIRES_AT]),
    })),
    listOldRecords(cluster),
  ]);
  return [
    ...(soon.length > 0 ? [named(PULSE, 'pulse')] : []),
    ...soon
      .filter(({ expiresAt }) => isJustRestored || expiresAt <= now + LOOK_AHEAD)
      .map(({ name }) => volumeRequest(name)),
    ...old.map(migrationRequest),
  ];
}
