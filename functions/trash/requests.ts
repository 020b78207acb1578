import { MINUTE, SECOND } from '../../lib/clock.ts';
import { digest } from '../../lib/digest.ts';
import { EXPIRES_AT, TRASH_NAMESPACE } from '../../lib/hold/names.ts';
import type { ObjectName } from '../../lib/kube/client.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { readClusterRestoredAt } from '../../lib/ledger/mark.ts';
import type { Cluster } from '../../lib/runtime/ports.ts';
import type { Task } from '../../lib/runtime/request.ts';
import { type Result, requeueAfter } from '../../lib/runtime/result.ts';
import { GRACE, MAX_HEARTBEAT_GAP } from './hold/outage.ts';
import { listOldRecords } from './old-records.ts';

// The kinds of the trash's tasks. They are stored in queue messages.
export const OLD_RECORD = 'TrashRecord';
export const HEARTBEAT = 'TrashPulse';
export const PUBLISHED = 'TrashedVolume';
export const WARNINGS = 'TrashWarnings';
export const NAMESPACE_LABELS = 'TrashLabels';
export const TASK_KINDS = [persistentVolumes.kind, OLD_RECORD, HEARTBEAT, PUBLISHED, WARNINGS, NAMESPACE_LABELS];

/** A held PV may be created again with another UID, so these tasks are identified by name. */
function named(kind: string, name: string, namespace = '', id = digest([kind, name])): Task {
  return { type: 'task', kind, namespace, name, id };
}

export const volumeRequest = (name: string): Task => named(persistentVolumes.kind, name);
export const migrationRequest = (name: string): Task => named(OLD_RECORD, name);
export const labelsRequest = (namespace: string): Task => named(NAMESPACE_LABELS, namespace);
export const warningsRequest = (namespace: string): Task => named(WARNINGS, namespace, namespace);
export const publishRequest = ({ namespace = '', name }: ObjectName): Task =>
  named(PUBLISHED, name, namespace, digest([PUBLISHED, namespace, name]));

export const PLACEHOLDER_IN_THE_WAY: Result = requeueAfter(SECOND, 'the placeholder of an earlier hold has yet to go');

/** The sweep runs every minute, and enqueues what expires within this time. The reconciler waits for the rest. */
export const LOOK_AHEAD = 90 * SECOND;

/**
 * Returns the requests for the holds that expire soon, a heartbeat if any will, and the records of release 0.2.0. The
 * API server selects by label, so the other holds cost the sweep nothing.
 */
export async function dueRequests(cluster: Cluster): Promise<Task[]> {
  const now = Math.round(cluster.clock.now());
  // The ledger records only the last restore of etcd, so every hold is checked against it at once.
  const isJustRestored = now - (await readClusterRestoredAt(cluster)) < GRACE;
  const labelSelector = isJustRestored ? EXPIRES_AT : `${EXPIRES_AT}<${now + GRACE + MAX_HEARTBEAT_GAP + MINUTE}`;
  const [soon, old] = await Promise.all([
    cluster.kube.listAs(claims, { namespace: TRASH_NAMESPACE, labelSelector, metadataOnly: true }, ({ metadata }) => ({
      name: metadata.name,
      expiresAt: Number(metadata.labels?.[EXPIRES_AT]),
    })),
    listOldRecords(cluster),
  ]);
  const due = soon.filter(({ expiresAt }) => isJustRestored || expiresAt <= now + LOOK_AHEAD);
  const heartbeat = soon.length > 0 ? [named(HEARTBEAT, 'pulse')] : [];
  return [...heartbeat, ...due.map(({ name }) => volumeRequest(name)), ...old.map(migrationRequest)];
}
