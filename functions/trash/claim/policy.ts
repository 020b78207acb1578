import { provisionerOf } from '../../../lib/backends/ownership.ts';
import { type ClusterSettings, isEnabled } from '../../../lib/config/schema.ts';
import type { SavedClaim } from '../../../lib/hold/saved-claim.ts';
import { TRASH_POLICY, type TrashPolicy, trashPolicyOf } from '../../../lib/hold/trash-policy.ts';
import { requestedProvisioner, storageClassOf } from '../../../lib/kube/claims.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { ignoreNotFound } from '../../../lib/kube/errors.ts';
import { addingFinalizer, hasFinalizer, removingFinalizer } from '../../../lib/kube/finalizers.ts';
import type { Claim, KubeObject, PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, namespaces, persistentVolumes, storageClasses } from '../../../lib/kube/resources.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { COVERED_FOR, GUARDED, hasOldLock, isForTrash, RESTORED_FROM, RESTORING, TRASH_FINALIZER } from '../names.ts';
import { readOldClassTime, readOldRecord } from '../old-records.ts';
import { trashSettings } from '../settings.ts';
import { isEphemeral, type KeepTime, keepAnnotationOf, keepTimeOf, keepTimeText, parseKeepTime } from './keep-time.ts';

/** What decides whether a claim goes to the trash. */
export interface ResolvedKeepTime extends KeepTime {
  namespaceUid?: string;
  namespaceLabels?: Record<string, string>;
}

type Reader = Pick<Cluster, 'kube' | 'table' | 'cluster' | 'settings'>;

/** A tenant can write a claim's marks, so they alone give no more than the claim's own annotation could. */
async function coveredTime(
  reader: Reader,
  claim: Claim,
  pv: PersistentVolume | undefined,
): Promise<number | undefined> {
  const cover = pv && trashPolicyOf(pv);
  if (cover) return cover.keepMs;
  const old = pv && hasOldLock(pv) ? await readOldRecord(reader, pv.metadata.name) : undefined;
  if (old) return old.keepMs;
  const wasCovered = hasFinalizer(claim, TRASH_FINALIZER) || (pv !== undefined && hasOldLock(pv));
  if (!wasCovered) return undefined;
  const ofClass = await readOldClassTime(reader, pv?.spec.storageClassName ?? storageClassOf(claim));
  // Every restored claim is given the finalizer, also where nobody has asked for the trash.
  const isRestored = claim.metadata.annotations?.[RESTORED_FROM] !== undefined;
  return parseKeepTime(ofClass ?? '') ?? (isRestored ? undefined : trashSettings.of(reader.settings).claimLimit);
}

/** `pv` is the claim's own, if it has one. A claim is bound to it whatever class it names, so the PV's class counts. */
export async function resolveKeepTime(
  reader: Reader,
  claim: Claim,
  pv: PersistentVolume | undefined,
): Promise<ResolvedKeepTime> {
  const { kube, settings } = reader;
  const [namespace, storageClass] = await Promise.all([
    kube.getShared(namespaces, { name: claim.metadata.namespace ?? '' }),
    kube.getShared(storageClasses, { name: pv?.spec.storageClassName ?? storageClassOf(claim) }),
  ]);
  const granted = { namespace: keepAnnotationOf(namespace), storageClass: keepAnnotationOf(storageClass) };
  const isGranted = (granted.namespace ?? granted.storageClass) !== undefined;
  const time = keepTimeOf({
    ...granted,
    claim: keepAnnotationOf(claim),
    coveredMs: isGranted ? undefined : await coveredTime(reader, claim, pv),
    claimLimit: trashSettings.of(settings).claimLimit,
    ephemeral: isEphemeral(claim),
  });
  return { ...time, namespaceUid: namespace?.metadata.uid, namespaceLabels: truncateMap(namespace?.metadata.labels) };
}

export const trashPolicyFor = (
  pv: PersistentVolume,
  claim: Claim,
  { ms, ...terms }: ResolvedKeepTime,
): string | undefined => (ms > 0 ? serializeTrashPolicy(pv, claim, { ...terms, keepMs: ms }) : undefined);

/** A PV under Retain gets no cover, but keeps the one that it has: its policy may go back while Stowage is down. */
const isCoverable = (pv: PersistentVolume): boolean =>
  isForTrash(pv) || pv.metadata.annotations?.[TRASH_POLICY] !== undefined;

export async function writeTrashPolicy(
  kube: Kube,
  pv: PersistentVolume,
  claim: Claim,
  terms: ResolvedKeepTime,
): Promise<void> {
  const wants = trashPolicyFor(pv, claim, terms);
  if (wants === pv.metadata.annotations?.[TRASH_POLICY] || !isCoverable(pv)) return;
  await kube.patch(persistentVolumes, pv, { metadata: { annotations: { [TRASH_POLICY]: wants ?? null } } });
}

/**
 * Marks a live claim, and its PV if it has one, as going to the trash or not. The claim's annotation is written last, so
 * a claim that has it needs no second look.
 */
export async function applyTrashPolicy(
  { kube, settings }: Reader,
  claim: Claim,
  pv: PersistentVolume | undefined,
  terms: ResolvedKeepTime,
): Promise<void> {
  if (pv) await writeTrashPolicy(kube, pv, claim, terms);
  const isCovered = terms.ms > 0 && (!pv || isCoverable(pv));
  const finalizers = (isCovered ? addingFinalizer : removingFinalizer)(claim, TRASH_FINALIZER);
  const annotations = {
    [COVERED_FOR]: pv && terms.ms > 0 ? keepTimeText(terms.ms) : null,
    [GUARDED]: pv && isCovered && needsGuard(settings, claim, pv) ? 'true' : null,
  };
  const hasThem = Object.entries(annotations).every(
    ([key, value]) => (claim.metadata.annotations?.[key] ?? null) === value,
  );
  if (!finalizers && hasThem) return;
  const metadata = { ...finalizers?.metadata, annotations };
  await kube.patch(claims, claim, { metadata }).catch(ignoreNotFound);
}

/** What Kubernetes writes while it binds a claim. A new claim with these would count as bound already. */
const OF_BINDING =
  /^(pv|volume|volume\.beta)\.kubernetes\.io\/(bind-completed|bound-by-controller|selected-node|storage-provisioner|storage-resizer)$/;

/** An object's annotations hold 256 KiB, and a placeholder's may have to hold a claim and a PV. */
const MOST_BYTES = 48 * 1024;

/** Leaves out the largest entries until the rest fits. */
export function truncateMap(map: KubeObject['metadata']['labels'] = {}, room = MOST_BYTES): Record<string, string> {
  const sized = Object.entries(map).map((entry) => ({ entry, size: Buffer.byteLength(JSON.stringify(entry)) }));
  let left = room;
  const kept = sized
    .toSorted((a, b) => a.size - b.size)
    .filter(({ size }) => {
      left -= size;
      return left >= 0;
    });
  return Object.fromEntries(kept.map(({ entry }) => entry));
}

/** `room` bounds the bytes of the labels, and of the annotations. */
export function saveClaim({ metadata, spec }: Claim, room?: number): SavedClaim {
  const { namespace = '', name, uid } = metadata;
  const own = Object.entries(metadata.annotations ?? {}).filter(
    ([key]) => !OF_BINDING.test(key) && ![RESTORED_FROM, RESTORING, COVERED_FOR, GUARDED].includes(key),
  );
  const [labels, annotations] = [truncateMap(metadata.labels, room), truncateMap(Object.fromEntries(own), room)];
  return { metadata: { namespace, name, uid, labels, annotations }, spec };
}

/** Every list of PVs carries their covers, so a cover has only the smaller labels and annotations. */
const ROOM = 768;

export function serializeTrashPolicy(
  pv: PersistentVolume,
  claim: SavedClaim | Claim,
  { keepMs, namespaceUid, namespaceLabels }: Omit<TrashPolicy, 'claim' | 'capacity'>,
): string {
  const saved = saveClaim(claim as Claim, ROOM);
  const capacity = pv.spec.capacity?.storage;
  return JSON.stringify({ keepMs, namespaceUid, namespaceLabels, claim: saved, capacity } satisfies TrashPolicy);
}

/**
 * Whether the guard must keep the trash's finalizer on a covered claim, because a sidecar may delete its volume. A claim
 * that names no provisioner counts too: the bridge and the sweep must see from the claim alone that the settings have changed.
 */
export function needsGuard(settings: ClusterSettings, claim: Claim, pv?: PersistentVolume): boolean {
  if (!isEnabled(settings, 'pv-save')) return true;
  const provisioners = [requestedProvisioner(claim), ...(pv ? [provisionerOf(pv)] : [])];
  return provisioners.map((name = '') => settings.drivers.get(name)).some((driver) => !driver || driver.sidecars);
}
