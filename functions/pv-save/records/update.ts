import { provisionerOf } from '../../../lib/backends/ownership.ts';
import { SECOND } from '../../../lib/clock.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import { isRunning } from '../../../lib/ledger/entry.ts';
import { advanceMarkNow } from '../../../lib/ledger/mark.ts';
import { done, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import type { TaskScope } from '../../../lib/runtime/scope.ts';
import { isVolumeMissing } from '../volume-calls.ts';
import { fateOf, lastStateSchema } from './decide.ts';
import { findPv, readEvidence } from './observe.ts';
import { contentOf, isProvisioned, recordIdOfPv, recordOf } from './record.ts';
import { type StoredRecord, VolumeRecords } from './store.ts';

const changedMeanwhile = requeueAfter(SECOND, "the volume's record has changed");

/** Records a volume that a sidecar or an earlier release has made. */
async function beginRecord(scope: TaskScope, records: VolumeRecords, name: string): Promise<Result> {
  const { kube, request, entries, controller, clock } = scope;
  const pv = await kube.get(persistentVolumes, { name });
  if (!pv || recordIdOfPv(pv) !== request.id) return done;
  const record = await records.replace(undefined, recordOf(pv, scope.clusterUid));
  if (!record) return done;
  // A deletion that was under way may have ended the record before it was written. Its entry outlasts its PV.
  const deletion = await entries.get(controller, pv.metadata.uid);
  const tooLate = (deletion && isRunning(deletion, clock.now())) || !(await kube.get(persistentVolumes, pv.metadata));
  if (tooLate) await records.remove(record);
  return done;
}

/**
 * Records the volume again if another PV has it. Claims that share a directory share its record, and the deletion for
 * one of them may remove that record just after the directory was made again for another.
 */
async function recordSuccessor(scope: TaskScope, records: VolumeRecords): Promise<Result> {
  const { kube, request, settings } = scope;
  const others = (request.views?.[0]?.names ?? []).filter((name) => name !== request.name);
  for (const name of others) {
    const pv = await kube.get(persistentVolumes, { name });
    const driver = (pv && pv.status?.phase !== 'Released' && provisionerOf(pv)) || '';
    const isRecorded = pv && isProvisioned(pv) && settings.drivers.has(driver) && (await scope.gate(driver)).isLeader;
    if (isRecorded) await beginRecord(scope, records, name);
  }
  return done;
}

/** Ends the record of a volume that has no PV, or marks it as vanished. Returns false if it has changed meanwhile. */
async function settleWithoutPv(scope: TaskScope, records: VolumeRecords, record: StoredRecord): Promise<boolean> {
  const { uid, ...state } = scope.request.lastSeen ?? {};
  const seenAs = lastStateSchema.safeParse(state).data;
  // A volume stays vanished, unless this is the bridge's report of how that very PV went, and it arrived late.
  if (record.vanishedAt && !(seenAs?.removable && uid === record.pv.metadata.uid)) return true;

  const evidence = await readEvidence(scope, record, seenAs);
  const likely = fateOf(record, evidence);
  const pv = { ...record.pv, spec: { ...record.pv.spec, claimRef: record.claim } } as PersistentVolume;
  const fate = likely === 'unless-deleted' && (await isVolumeMissing(scope, { ...record, pv })) ? 'deleted' : likely;
  // A ledger backup may hold the entry that provisioned the volume. Restored, it would save the PV again, to be
  // deleted.
  if (fate !== 'deleted') await advanceMarkNow(scope);
  const about = { driver: record.driver, handle: record.handle, pv: record.pv.metadata.name };
  if (fate === 'kept' || fate === 'deleted') {
    scope.log.info({ ...about, fate }, 'volume no longer recorded');
    return records.remove(record);
  }
  if (record.vanishedAt) return true;
  scope.log.warn(about, "a volume's PV has vanished");
  const unwitnessed = !(evidence.removedAs || evidence.lost) || undefined;
  return (await records.replace(record, { ...record, vanishedAt: scope.clock.now(), unwitnessed })) !== undefined;
}

/** Returns false if the record has changed meanwhile. */
async function update(scope: TaskScope, records: VolumeRecords, record: StoredRecord): Promise<boolean> {
  const pv = await findPv(scope, record, scope.request.views);
  if (pv === 'being-rewritten') return true;
  if (!pv) return settleWithoutPv(scope, records, record);
  const current = recordOf(pv, scope.clusterUid, record);
  return contentOf(current) === contentOf(record) || (await records.replace(record, current)) !== undefined;
}

/** Brings one volume's record into line with the cluster. It changes no PV and no volume. */
export async function reconcileRecord(scope: TaskScope): Promise<Result> {
  const { id, deleted } = scope.request;
  const records = new VolumeRecords(scope);
  const record = await records.get(id);
  if (!deleted && (await records.isIndexed(id)) !== Boolean(record?.vanishedAt)) await records.index(id, record);
  if (!record) return deleted ? recordSuccessor(scope, records) : beginRecord(scope, records, scope.request.name);
  return (await update(scope, records, record)) ? done : changedMeanwhile;
}
