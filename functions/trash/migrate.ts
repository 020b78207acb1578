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
import { isAlreadyExists } from '../../lib/kube/errors.ts';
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
import { hasOldLock, hasOldMarks, MIGRATING, TRASH_FINALIZER, UNCONFIRMED } from './names.ts';
import { type OldRecord, readOldRecord, removeOldRecord } from './old-records.ts';
import { PLACEHOLDER_IN_THE_WAY, volumeRequest } from './requests.ts';
import { namesVolume } from './restore/bind.ts';

const unmarking = (pv: PersistentVolume, annotations: Annotations = {}): MergePatch => ({
  metadata: {
    ...removingFinalizer(pv, TRASH_FINALIZER)?.metadata,
    annotations: { ...NOT_IN_TRASH, [UNCONFIRMED]: null, ...annotations },
  },
});

const isLedgerRestored = async (scope: HoldScope): Promise<boolean> =>
  wasRestored('ledger', (await readMark(scope))?.restore);

/** The ledger may be older than the PV, so the later of their two expiries counts. */
function holdOfOld(pv: PersistentVolume, record: OldRecord | undefined, now: number): Hold & { keepMs: number } {
  const { claim = claimOfVolume(pv), namespaceUid, keepMs = FALLBACK_KEEP_TIME, deletedAt = now } = record ?? {};
  const written = Date.parse(pv.metadata.annotations?.[EXPIRES_AS_WRITTEN] ?? '') || 0;
  const hasBegun = record ? record.releasedBy === pv.spec.claimRef?.uid : written > 0;
  const expiresAt = Math.max(written, record?.expiresAt ?? 0, hasBegun ? 0 : now + keepMs);
  return { reason: 'trash', claim, namespaceUid, keepMs, heldAt: deletedAt, expiresAt };
}

/**
 * Release 0.2.0 was about to write the PV again. Nothing shows that it was not kept and removed instead, so the hold never
 * expires. In a restored ledger that is the likelier by far, or else the volume has been purged.
 */
async function holdWithoutPv(scope: HoldScope, record: OldRecord): Promise<void> {
  const { kube, clock, clusterUid } = scope;
  if (record.phase !== 'kept' || record.clusterUid !== clusterUid) return;
  if (await isLedgerRestored(scope)) {
    scope.log.warn(
      { handle: handleOf(record.pv) },
      'a restored record of the trash has no PV, and its volume is left alone',
    );
    return;
  }
  const hold: Hold = { reason: 'restored', claim: record.claim, heldAt: clock.now() };
  const placeholder = placeholderFor(record.pv, hold, { [SAVED_PV]: serializePv(record.pv) });
  await kube.create(claims, placeholder).catch((error: unknown) => {
    if (!isAlreadyExists(error)) throw error;
  });
}

/** The claim is covered before the policy goes back, so there is no moment at which deleting it would lose the volume. */
async function finishOldRestore(scope: HoldScope, pv: PersistentVolume, claim: Claim): Promise<Result | undefined> {
  const isBound = pv.status?.phase === 'Bound' && claim.status?.phase === 'Bound' && namesVolume(claim, pv);
  if (!isBound) return done;
  const terms = await resolveKeepTime(scope, claim, pv);
  // It cannot get its provisioner's finalizer back, so it would go with its claim and leave its volume behind.
  if (isTerminating(pv) && terms.ms === 0) return done;
  await applyTrashPolicy(scope, claim, undefined, terms);
  await scope.kube.patch(persistentVolumes, pv, {
    ...unmarking(pv, { [TRASH_POLICY]: trashPolicyFor(pv, claim, terms) }),
    spec: { persistentVolumeReclaimPolicy: 'Delete' },
  });
  return undefined;
}

/** A PV whose `claimRef` was cleared names its old claim again first. Kubernetes would bind it to its placeholder, unmarked. */
function reserveAgain({ kube }: HoldScope, pv: PersistentVolume, record?: OldRecord): Promise<PersistentVolume> {
  const { namespace, name } = (record?.claim ?? claimOfVolume(pv)).metadata;
  const uid = record?.releasedBy ?? trashedBy(pv) ?? '';
  return kube.patch(persistentVolumes, pv, bindingTo({ namespace, name: name || pv.metadata.name, uid }, {}));
}

/** Only the ledger knows of a purge, so it stands unless that was restored, or a user has edited the expiry since. */
const purgeStands = async (scope: HoldScope, pv: PersistentVolume, record?: OldRecord): Promise<boolean> =>
  Boolean(record?.purged) && !isExpiryEdited(pv) && !(await isLedgerRestored(scope));

/** Returns undefined once the record has done its work. */
async function migrateLocked(
  scope: HoldScope,
  locked: PersistentVolume,
  found: OldRecord | undefined,
): Promise<Result | undefined> {
  const { kube, clock } = scope;
  const record = found?.claim.metadata.uid === trashedBy(locked) ? found : undefined;
  const pv = locked.spec.claimRef?.uid ? locked : await reserveAgain(scope, locked, record);
  const holder = await readBoundClaim(kube, pv);
  if (holder) return finishOldRestore(scope, pv, holder);

  const hold = holdOfOld(pv, record, clock.now());
  const isPurge = await purgeStands(scope, pv, record);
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
  const isLocked = pv && hasOldLock(pv) && !wasWrittenTooLate;
  const unfinished = isLocked ? await migrateLocked(scope, pv, record) : undefined;
  if (unfinished) return unfinished;
  // The record goes before the PV's finalizer. Otherwise a PV that went with its volume would be written again.
  await removeOldRecord(scope, record);
  if (pv && !isLocked && hasOldMarks(pv)) await scope.kube.patch(persistentVolumes, pv, unmarking(pv));
  return done;
}

/** Only now that the PV is Bound may it say Delete again. A record that outlived the hold would bring the PV back. */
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
