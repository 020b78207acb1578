import { errorFields } from '../../../lib/errors.ts';
import { readHistory } from '../../../lib/kube/history.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { checkRestore, wasRestored } from '../../../lib/ledger/mark.ts';
import type { TaskScope } from '../../../lib/runtime/scope.ts';
import { volumeKeyOf } from '../../../lib/volumes/identity.ts';
import { sidecarsLedSince } from '../provision/sidecar.ts';
import { type LastState, lastStateOf, type Traces } from './fate.ts';
import { type VolumeRecord, volumeKeyIn } from './record.ts';
import { type ListMark, VolumeRecords } from './store.ts';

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
  list: ListMark | undefined,
): Promise<Pick<Traces, 'removedAs' | 'lost'>> {
  if (record.clusterUid !== scope.clusterUid) return { lost: true };
  const listedAt = list?.resourceVersion;
  const present = Number(await scope.kube.currentVersion(persistentVolumes));
  if (Number(record.resourceVersion) > present || Number(listedAt) > present) return { lost: true };
  const whole = await versionsSince(scope, record, record.resourceVersion);
  // The PV existed at that version, and this etcd has never heard of its removal.
  if (whole?.length === 0 && record.pv.metadata.uid) return { lost: true };
  const last = (whole ?? (await versionsSince(scope, record, listedAt)))?.at(-1);
  if (last) return { removedAs: lastStateOf(last) };
  // A restore may have raised etcd's revision, so that no version shows it. The ledger's mark still does.
  const restore = await checkRestore(scope);
  return { lost: wasRestored('cluster', restore) && restore.noticedAt >= (list?.at ?? 0) };
}

/** Reads how the recorded PV went. `seenAs` is from the bridge, if that saw it go. */
export async function readTraces(
  scope: TaskScope,
  record: VolumeRecord,
  seenAs: LastState | undefined,
): Promise<Traces> {
  const { kube, clock, settings } = scope;
  const leadership = settings.drivers.has(record.driver) ? await scope.gate(record.driver) : undefined;
  const ledSince = (time: number): boolean => !leadership || sidecarsLedSince(leadership, time);
  // A PV that was last seen like this had nothing left to do but go.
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
