import { errorFields } from '../../../lib/errors.ts';
import { SAVED_PV, TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { findVolumes, VOLUMES_BY_HANDLE } from '../../../lib/hold/twins.ts';
import { readHistory } from '../../../lib/kube/history.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { checkRestore, wasRestored } from '../../../lib/ledger/mark.ts';
import type { TaskScope } from '../../../lib/runtime/scope.ts';
import { findView, type View } from '../../../lib/runtime/view.ts';
import { volumeKeyOf } from '../../../lib/volumes/identity.ts';
import type { Reader } from '../indexes.ts';
import { sidecarsLedSince } from '../provision/sidecar.ts';
import { type Evidence, type LastState, lastStateOf } from './decide.ts';
import { type VolumeRecord, volumeKeyIn } from './record.ts';
import { type ListStart, VolumeRecords } from './store.ts';

/**
 * Returns a PV of any name that has the recorded volume, or `being-rewritten` for a held PV that is about to be back.
 */
export async function findPv(
  reader: Reader,
  record: VolumeRecord,
  views?: View[],
): Promise<PersistentVolume | 'being-rewritten' | undefined> {
  const { kube } = reader;
  const key = volumeKeyIn(record);
  const { name } = record.pv.metadata;
  const firstOf = async (names: string[]): Promise<PersistentVolume | undefined> => {
    const pvs = await Promise.all(names.map((each) => kube.get(persistentVolumes, { name: each })));
    return pvs.find((pv) => pv && volumeKeyOf(pv) === key);
  };
  const found =
    (await firstOf([name])) ??
    (await firstOf(await findVolumes(reader, key, findView(views, VOLUMES_BY_HANDLE.name, key))));
  if (found) return found;
  const placeholder = await kube.get(claims, { namespace: TRASH_NAMESPACE, name });
  // The annotation goes only once the PV is back, so the PV is read again after it.
  return placeholder?.metadata.annotations?.[SAVED_PV] ? 'being-rewritten' : firstOf([name]);
}

/** Returns the versions that the recorded PV has had since `resourceVersion`, or undefined if they are forgotten. */
async function versionsSince(
  scope: TaskScope,
  record: VolumeRecord,
  resourceVersion: string | undefined,
): Promise<PersistentVolume[] | undefined> {
  if (!resourceVersion) return undefined;
  const { name } = record.pv.metadata;
  const versions = await readHistory(scope, persistentVolumes, name, resourceVersion).catch((error: unknown) => {
    scope.log.warn(errorFields(error), "could not read the PV's history");
    return undefined;
  });
  return versions?.filter((pv) => volumeKeyOf(pv) === volumeKeyIn(record));
}

async function readRemoval(
  scope: TaskScope,
  record: VolumeRecord,
  list: ListStart | undefined,
): Promise<Pick<Evidence, 'removedAs' | 'lost'>> {
  if (record.clusterUid !== scope.clusterUid) return { lost: true };
  const listedAt = list?.resourceVersion;
  const present = Number(await scope.kube.currentVersion(persistentVolumes));
  if (Number(record.resourceVersion) > present || Number(listedAt) > present) return { lost: true };
  const whole = await versionsSince(scope, record, record.resourceVersion);
  // The PV existed at that version, and this etcd has never heard of its removal.
  if (whole?.length === 0 && record.pv.metadata.uid) return { lost: true };
  const last = (whole ?? (await versionsSince(scope, record, listedAt)))?.at(-1);
  if (last) return { removedAs: lastStateOf(last) };
  // A restore may have raised etcd's revision, and then no resourceVersion shows it. The ledger's restore check still
  // does.
  const restore = await checkRestore(scope);
  return { lost: wasRestored('cluster', restore) && restore.noticedAt >= (list?.at ?? 0) };
}

/** Reads how the recorded PV went. `seenAs` is from the bridge, if that saw it go. */
export async function readEvidence(
  scope: TaskScope,
  record: VolumeRecord,
  seenAs: LastState | undefined,
): Promise<Evidence> {
  const { kube, clock, settings } = scope;
  const gate = settings.drivers.has(record.driver) ? await scope.gate(record.driver) : undefined;
  const ledSince = (time: number): boolean => !gate || sidecarsLedSince(gate, time);
  // A PV that was last seen like this was about to go, so its history could add nothing.
  if (seenAs?.removable && (seenAs.retained || seenAs.released)) {
    return { removedAs: seenAs, sidecarsLed: ledSince(clock.now()) };
  }
  const [list] = await new VolumeRecords(scope).lastLists();
  const [removal, claim] = await Promise.all([
    readRemoval(scope, record, list),
    record.claim?.uid ? kube.get(claims, record.claim) : undefined,
  ]);
  return { ...removal, seenAs, claimExists: claim !== undefined, sidecarsLed: ledSince(list?.at ?? 0) };
}
