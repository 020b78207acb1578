import { provisionerOf } from '../../../lib/backends/ownership.ts';
import { type ClusterSettings, isEnabled } from '../../../lib/config/schema.ts';
import type { SavedClaim } from '../../../lib/hold/saved-claim.ts';
import { TRASH_POLICY, type TrashPolicy, trashPolicyOf } from '../../../lib/hold/trash-policy.ts';
import { requestedProvisioner, storageClassOf } from '../../../lib/kube/claims.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { ignoreNotFound } from '../../../lib/kube/errors.ts';
import { addingFinalizer, hasFinalizer, removingFinalizer } from '../../../lib/kube/finalizers.ts';
import type { Claim, PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, namespaces, persistentVolumes, storageClasses } from '../../../lib/kube/resources.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { COVERED_FOR, GUARDED, isForTrash, isInOldTrash, RESTORED_FROM, RESTORING, TRASH_FINALIZER } from '../names.ts';
import { readOldClassTime, readOldRecord } from '../old-records.ts';
import { trashSettings } from '../settings.ts';
import { keepAnnotationOf, keepTimeOfClaim, keepTimeText, parseKeepTime, type ResolvedKeepTime } from './keep-time.ts';

type Reader = Pick<Cluster, 'kube' | 'table' | 'cluster' | 'settings'>;

/**
 * Returns the keep time that is in effect for a claim so far. A tenant can add the finalizer, so that alone gives no
 * more than the claim's own annotation could.
 */
async function readCoveredTime(reader: Reader, claim: Claim, pv?: PersistentVolume): Promise<number | undefined> {
  const policy = pv && trashPolicyOf(pv);
  if (policy) return policy.keepMs;
  const old = pv && isInOldTrash(pv) ? await readOldRecord(reader, pv.metadata.name) : undefined;
  if (old) return old.keepMs;
  const wasCovered = hasFinalizer(claim, TRASH_FINALIZER) || (pv !== undefined && isInOldTrash(pv));
  if (!wasCovered) return undefined;
  const ofClass = await readOldClassTime(reader, pv?.spec.storageClassName ?? storageClassOf(claim));
  // Every restored claim is given the finalizer, also where nobody has asked for the trash.
  const isRestored = claim.metadata.annotations?.[RESTORED_FROM] !== undefined;
  return parseKeepTime(ofClass ?? '') ?? (isRestored ? undefined : trashSettings.of(reader.settings).claimLimit);
}

/** `pv` is the claim's bound PV. Its StorageClass counts, since a claim that was bound by hand may name another. */
export async function resolveKeepTime(reader: Reader, claim: Claim, pv?: PersistentVolume): Promise<ResolvedKeepTime> {
  const { kube, settings } = reader;
  const [namespace, storageClass] = await Promise.all([
    kube.getShared(namespaces, { name: claim.metadata.namespace ?? '' }),
    kube.getShared(storageClasses, { name: pv?.spec.storageClassName ?? storageClassOf(claim) }),
  ]);
  const inherited = { namespace: keepAnnotationOf(namespace), storageClass: keepAnnotationOf(storageClass) };
  const isInherited = (inherited.namespace ?? inherited.storageClass) !== undefined;
  const coveredMs = isInherited ? undefined : await readCoveredTime(reader, claim, pv);
  const time = keepTimeOfClaim(claim, { ...inherited, coveredMs, claimLimit: trashSettings.of(settings).claimLimit });
  return { ...time, namespaceUid: namespace?.metadata.uid, namespaceLabels: truncateMap(namespace?.metadata.labels) };
}

/** Kubernetes writes these while it binds a claim. A new claim with them would count as bound already. */
const BINDING_ANNOTATION =
  /^(pv|volume|volume\.beta)\.kubernetes\.io\/(bind-completed|bound-by-controller|selected-node|storage-provisioner|storage-resizer)$/;

/** An object's annotations are limited to 256 KiB, and a placeholder's may have to contain both a claim and a PV. */
const MAX_MAP_BYTES = 48 * 1024;

/** Drops the largest labels or annotations until the rest fits in `maxBytes`. */
export function truncateMap(map: Record<string, string> = {}, maxBytes = MAX_MAP_BYTES): Record<string, string> {
  const sized = Object.entries(map).map((entry) => ({ entry, size: Buffer.byteLength(JSON.stringify(entry)) }));
  let left = maxBytes;
  const kept: [string, string][] = [];
  for (const { entry, size } of sized.toSorted((a, b) => a.size - b.size)) {
    left -= size;
    if (left >= 0) kept.push(entry);
  }
  return Object.fromEntries(kept);
}

/** Copies what a restore needs of a claim. `maxBytes` limits its labels, and separately its annotations. */
export function saveClaim({ metadata, spec }: Claim, maxBytes?: number): SavedClaim {
  const { namespace = '', name, uid } = metadata;
  const own = Object.entries(metadata.annotations ?? {}).filter(
    ([key]) => !BINDING_ANNOTATION.test(key) && ![RESTORED_FROM, RESTORING, COVERED_FOR, GUARDED].includes(key),
  );
  const labels = truncateMap(metadata.labels, maxBytes);
  const annotations = truncateMap(Object.fromEntries(own), maxBytes);
  return { metadata: { namespace, name, uid, labels, annotations }, spec };
}

/** `TRASH_POLICY` makes every list of PVs larger, so it keeps only the claim's small labels and annotations. */
const MAX_POLICY_MAP_BYTES = 768;

export function serializeTrashPolicy(
  pv: PersistentVolume,
  claim: SavedClaim | Claim,
  { keepMs, namespaceUid, namespaceLabels }: Omit<TrashPolicy, 'claim' | 'capacity'>,
): string {
  const saved = saveClaim(claim as Claim, MAX_POLICY_MAP_BYTES);
  const capacity = pv.spec.capacity?.storage;
  return JSON.stringify({ keepMs, namespaceUid, namespaceLabels, claim: saved, capacity } satisfies TrashPolicy);
}

/** The value of the PV's `TRASH_POLICY`, or undefined if the volume does not go to the trash. */
export const trashPolicyFor = (
  pv: PersistentVolume,
  claim: Claim,
  { ms, ...namespace }: ResolvedKeepTime,
): string | undefined => (ms > 0 ? serializeTrashPolicy(pv, claim, { ...namespace, keepMs: ms }) : undefined);

/** A PV under Retain gets no `TRASH_POLICY` but keeps an old one: it may go back to Delete while Stowage is down. */
const takesTrashPolicy = (pv: PersistentVolume): boolean =>
  isForTrash(pv) || pv.metadata.annotations?.[TRASH_POLICY] !== undefined;

export async function writeTrashPolicy(
  kube: Kube,
  pv: PersistentVolume,
  claim: Claim,
  keepTime: ResolvedKeepTime,
): Promise<void> {
  const wanted = trashPolicyFor(pv, claim, keepTime);
  if (wanted === pv.metadata.annotations?.[TRASH_POLICY] || !takesTrashPolicy(pv)) return;
  await kube.patch(persistentVolumes, pv, { metadata: { annotations: { [TRASH_POLICY]: wanted ?? null } } });
}

/**
 * Records on a live claim, and on its PV if it has one, whether the volume goes to the trash. The claim is written
 * last, so its `COVERED_FOR` proves that the PV has been written.
 */
export async function applyTrashPolicy(
  { kube, settings }: Reader,
  claim: Claim,
  pv: PersistentVolume | undefined,
  keepTime: ResolvedKeepTime,
): Promise<void> {
  if (pv) await writeTrashPolicy(kube, pv, claim, keepTime);
  const isCovered = keepTime.ms > 0 && (!pv || takesTrashPolicy(pv));
  const finalizers = (isCovered ? addingFinalizer : removingFinalizer)(claim, TRASH_FINALIZER);
  const annotations = {
    [COVERED_FOR]: pv && keepTime.ms > 0 ? keepTimeText(keepTime.ms) : null,
    [GUARDED]: pv && isCovered && needsGuard(settings, claim, pv) ? 'true' : null,
  };
  const isAnnotated = Object.entries(annotations).every(
    ([key, value]) => (claim.metadata.annotations?.[key] ?? null) === value,
  );
  if (!finalizers && isAnnotated) return;
  const metadata = { ...finalizers?.metadata, annotations };
  await kube.patch(claims, claim, { metadata }).catch(ignoreNotFound);
}

/**
 * Whether the claim needs the annotation `GUARDED`, because a sidecar may delete its volume. A claim that names no
 * provisioner needs it too: the watch has only the claim, and could not tell when its driver is given sidecars.
 */
export function needsGuard(settings: ClusterSettings, claim: Claim, pv?: PersistentVolume): boolean {
  if (!isEnabled(settings, 'pv-save')) return true;
  const provisioners = [requestedProvisioner(claim), ...(pv ? [provisionerOf(pv)] : [])];
  return provisioners.map((name = '') => settings.drivers.get(name)).some((driver) => !driver || driver.sidecars);
}
