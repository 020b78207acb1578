import { handleOf } from '../../lib/backends/migration.ts';
import { EXPIRES, EXPIRES_AS_WRITTEN, SAVED_PV, trashedBy } from '../../lib/hold/names.ts';
import {
  type Annotations,
  bindingTo,
  type Hold,
  NOT_IN_TRASH,
  placeHold,
  placeholderFor,
  timeText,
} from '../../lib/hold/placeholder.ts';
import { claimOfVolume } from '../../lib/hold/saved-claim.ts';
import { TRASH_POLICY } from '../../lib/hold/trash-policy.ts';
import type { MergePatch } from '../../lib/kube/client.ts';
import { ignoreAlreadyExists } from '../../lib/kube/errors.ts';
import { removingFinalizer } from '../../lib/kube/finalizers.ts';
import { type Claim, isTerminating, type PersistentVolume } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { readMark, wasRestored } from '../../lib/ledger/mark.ts';
import { done, type Result } from '../../lib/runtime/result.ts';
import { VOLUME_FINALIZER } from '../../lib/volumes/identity.ts';
import { FALLBACK_KEEP_TIME } from './claim/keep-time.ts';
import { applyTrashPolicy, resolveKeepTime, serializeTrashPolicy, trashPolicyFor } from './claim/policy.ts';
import { isExpiryEdited } from './hold/decide.ts';
import { type HoldScope, readBoundClaim } from './hold/observe.ts';
import { serializePv } from './hold/recreate-pv.ts';
import { hasOldTrashMarks, isInOldTrash, MIGRATING, TRASH_FINALIZER, UNCONFIRMED } from './names.ts';
import { type OldRecord, readOldRecord, removeOldRecord } from './old-records.ts';
import { PLACEHOLDER_IN_THE_WAY, volumeRequest } from './requests.ts';
import { namesVolume } from './restore/bind.ts';

const removingOldMarks = (pv: PersistentVolume, annotations: Annotations = {}): MergePatch => ({
  metadata: {
    ...removingFinalizer(pv, TRASH_FINALIZER)?.metadata,
    annotations: { ...NOT_IN_TRASH, [UNCONFIRMED]: null, ...annotations },
  },
});

const isLedgerRestored = async (scope: HoldScope): Promise<boolean> =>
  wasRestored('ledger', (await readMark(scope))?.restore);

type TimedHold = Hold & { keepMs: number };

/** The ledger may be older than the PV, so the later of their two expiries counts. */
function holdFromOldRecord(pv: PersistentVolume, record: OldRecord | undefined, now: number): TimedHold {
  const { claim = claimOfVolume(pv), namespaceUid, keepMs = FALLBACK_KEEP_TIME, deletedAt = now } = record ?? {};
  const written = Date.parse(pv.metadata.annotations?.[EXPIRES_AS_WRITTEN] ?? '') || 0;
  const hasBegun = record ? record.releasedBy === pv.spec.claimRef?.uid : written > 0;
  const expiresAt = Math.max(written, record?.expiresAt ?? 0, hasBegun ? 0 : now + keepMs);
  return { reason: 'trash', claim, namespaceUid, keepMs, heldAt: deletedAt, expiresAt };
}

/**
 * A record without a PV: either release 0.2.0 was about to create the PV again, or a user removed the PV to keep the
 * volume. So the new hold never expires. If the ledger was restored from a backup, the record is probably stale, and no
 * hold is placed.
 */
async function holdWithoutPv(scope: HoldScope, record: OldRecord): Promise<void> {
  const { kube, clock, clusterUid, log } = scope;
  if (record.phase !== 'kept' || record.clusterUid !== clusterUid) return;
  if (await isLedgerRestored(scope)) {
    log.warn({ handle: handleOf(record.pv) }, 'a restored record of the trash has no PV, and its volume is left alone');
    return;
  }
  const hold: Hold = { reason: 'restored', claim: record.claim, heldAt: clock.now() };
  const placeholder = placeholderFor(record.pv, hold, { [SAVED_PV]: serializePv(record.pv) });
  await kube.create(claims, placeholder).catch(ignoreAlreadyExists);
}

/**
 * For a PV that release 0.2.0 was restoring to `claim`. The claim gets its finalizer before the PV goes back to Delete,
 * so at no moment would deleting the claim lose the volume.
 */
async function finishOldRestore(scope: HoldScope, pv: PersistentVolume, claim: Claim): Promise<Result | undefined> {
  const isBound = pv.status?.phase === 'Bound' && claim.status?.phase === 'Bound' && namesVolume(claim, pv);
  if (!isBound) return done;
  const keepTime = await resolveKeepTime(scope, claim, pv);
  // A PV that is being deleted cannot get its provisioner's finalizer back. Under Delete it would leak its volume.
  if (isTerminating(pv) && keepTime.ms === 0) return done;
  await applyTrashPolicy(scope, claim, undefined, keepTime);
  await scope.kube.patch(persistentVolumes, pv, {
    ...removingOldMarks(pv, { [TRASH_POLICY]: trashPolicyFor(pv, claim, keepTime) }),
    spec: { persistentVolumeReclaimPolicy: 'Delete' },
  });
  return undefined;
}

/**
 * Points a PV whose `claimRef` was cleared at its old claim again. Otherwise Kubernetes would bind it to the new
 * placeholder before it has the hold's annotations.
 */
function restoreClaimRef({ kube }: HoldScope, pv: PersistentVolume, record?: OldRecord): Promise<PersistentVolume> {
  const { namespace, name } = (record?.claim ?? claimOfVolume(pv)).metadata;
  const uid = record?.releasedBy ?? trashedBy(pv) ?? '';
  return kube.patch(persistentVolumes, pv, bindingTo({ namespace, name: name || pv.metadata.name, uid }, {}));
}

/** Only the record knows of a purge. It is void if the ledger was restored, or a user has edited the expiry. */
const isPurgePending = async (scope: HoldScope, pv: PersistentVolume, record?: OldRecord): Promise<boolean> =>
  Boolean(record?.purged) && !isExpiryEdited(pv) && !(await isLedgerRestored(scope));

/** Returns undefined once the old record is no longer needed. */
async function migratePv(scope: HoldScope, old: PersistentVolume, found?: OldRecord): Promise<Result | undefined> {
  const { kube, clock } = scope;
  const record = found?.claim.metadata.uid === trashedBy(old) ? found : undefined;
  const pv = old.spec.claimRef?.uid ? old : await restoreClaimRef(scope, old, record);
  const claim = await readBoundClaim(kube, pv);
  if (claim) return finishOldRestore(scope, pv, claim);

  const hold = holdFromOldRecord(pv, record, clock.now());
  const isPurge = await isPurgePending(scope, pv, record);
  const annotations = {
    ...(isPurge && { [EXPIRES]: timeText(hold.heldAt) }),
    [MIGRATING]: found?.provisionerFinalizer ? VOLUME_FINALIZER : '',
    [UNCONFIRMED]: null,
    [TRASH_POLICY]: serializeTrashPolicy(pv, hold.claim, hold),
  };
  if (!(await placeHold(kube, pv, isPurge ? { ...hold, expiresAt: hold.heldAt } : hold, annotations)))
    return PLACEHOLDER_IN_THE_WAY;
  await scope.enqueue([volumeRequest(pv.metadata.name)]);
  return undefined;
}

/** Moves a volume from the trash of release 0.2.0, which was a ledger record and the policy Retain, to a hold. */
export async function migrate(scope: HoldScope, name: string): Promise<Result> {
  const pv = await scope.kube.get(persistentVolumes, { name });
  const record = await readOldRecord(scope, name);
  if (!pv && record) await holdWithoutPv(scope, record);
  const wasWrittenTooLate = !record && pv?.metadata.annotations?.[UNCONFIRMED] !== undefined;
  const isInTrash = pv && isInOldTrash(pv) && !wasWrittenTooLate;
  const unfinished = isInTrash ? await migratePv(scope, pv, record) : undefined;
  if (unfinished) return unfinished;
  // The record is removed before the PV's finalizer. Otherwise it could bring back a PV whose volume was deleted.
  await removeOldRecord(scope, record);
  if (pv && !isInTrash && hasOldTrashMarks(pv)) await scope.kube.patch(persistentVolumes, pv, removingOldMarks(pv));
  return done;
}

/**
 * Sets the PV back to Delete, which is safe only now that it is Bound. The old record is removed first, since one that
 * outlived the hold would bring the PV back.
 */
export async function finishMigration(scope: HoldScope, pv: PersistentVolume): Promise<void> {
  await removeOldRecord(scope, await readOldRecord(scope, pv.metadata.name));
  const isKeptForGood = trashedBy(pv) === undefined;
  // A PV that is being deleted may have no other finalizer, and must stay until it is saved on its placeholder.
  const others = (pv.metadata.finalizers ?? []).filter((name) => name !== TRASH_FINALIZER);
  const takenOff = pv.metadata.annotations?.[MIGRATING] === VOLUME_FINALIZER ? [VOLUME_FINALIZER] : [];
  const finalizers = isTerminating(pv) ? undefined : [...new Set([...others, ...takenOff])];
  await scope.kube.patch(persistentVolumes, pv, {
    metadata: { finalizers, annotations: { [MIGRATING]: null } },
    spec: { persistentVolumeReclaimPolicy: isKeptForGood ? 'Retain' : 'Delete' },
  });
}
