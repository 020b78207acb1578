import { provisionerOf } from '../../../lib/backends/ownership.ts';
import { mapConcurrently } from '../../../lib/concurrently.ts';
import { errorMessage } from '../../../lib/errors.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { readGate } from '../../../lib/runtime/gate.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import type { Request } from '../../../lib/runtime/request.ts';
import type { ListComparison } from '../../../lib/runtime/watch.ts';
import { contentOf, isProvisioned, recordIdOfPv, recordOf, recordRequest } from './record.ts';
import { type RecordListing, VolumeRecords } from './store.ts';

const CONCURRENT_READS = 16;

/** A driver whose Leases cannot be read gets its records from a later list. */
async function servedDrivers(cluster: Cluster): Promise<Set<string>> {
  const served = [...cluster.settings.drivers.keys()].map((driver) =>
    readGate(cluster, driver).then(
      ({ isLeader }) => (isLeader ? [driver] : []),
      () => [],
    ),
  );
  return new Set((await Promise.all(served)).flat());
}

/**
 * Compares the records with the sweep's list of PVs, and asks pv-save to look at each volume for which they differ.
 * It writes no record itself: the list may be out of date by its last page.
 */
export async function compareRecords(cluster: Cluster): Promise<ListComparison<PersistentVolume>> {
  const store = new VolumeRecords(cluster);
  const at = cluster.clock.now();
  const [listing, indexed, served] = await Promise.all([store.list(), store.indexed(), servedDrivers(cluster)]);
  const records = new Map(listing.records.map((record) => [record.id, record]));
  const unreadable = new Set(listing.unreadable.map(({ id }) => id));
  const inIndex = new Set(indexed);
  /** For each volume in the list: the name of a PV, and whether the record agrees with one. */
  const listed = new Map<string, { name: string; current: boolean }>();
  let firstVersion: string | undefined;

  const see = (pv: PersistentVolume): void => {
    const id = recordIdOfPv(pv);
    const record = records.get(id);
    const wanted = record || (served.has(provisionerOf(pv) ?? '') && isProvisioned(pv) && !unreadable.has(id));
    if (!wanted || listed.get(id)?.current) return;
    const current = record !== undefined && contentOf(record) === contentOf(recordOf(pv, cluster.clusterUid, record));
    listed.set(id, { name: pv.metadata.name, current });
  };
  const differs = (id: string): boolean => {
    const vanished = Boolean(records.get(id)?.vanishedAt);
    return vanished !== inIndex.has(id) || !(listed.get(id)?.current ?? vanished);
  };

  return {
    add({ items, resourceVersion }) {
      firstVersion ??= resourceVersion;
      items.forEach(see);
    },
    async end(): Promise<Request[]> {
      for (const { id, reason } of listing.unreadable)
        cluster.log.error({ id, error: reason }, 'volume record skipped');
      if (firstVersion) await store.noteList({ at, resourceVersion: firstVersion });
      return [...new Set([...records.keys(), ...listed.keys(), ...indexed])]
        .filter(differs)
        .map((id) => recordRequest(id, listed.get(id)?.name ?? records.get(id)?.pv.metadata.name ?? id));
    },
  };
}

/**
 * Returns the records of the volumes that had no PV when pv-save last looked. One that cannot be read hides no other.
 */
export async function readVanished(ledger: Pick<Cluster, 'table' | 'cluster' | 'newId'>): Promise<RecordListing> {
  const store = new VolumeRecords(ledger);
  const unreadable: RecordListing['unreadable'] = [];
  const records = await mapConcurrently(await store.indexed(), CONCURRENT_READS, (id) =>
    store.get(id).catch((error: unknown) => void unreadable.push({ id, reason: errorMessage(error) })),
  );
  return { records: records.flatMap((record) => (record?.vanishedAt ? [record] : [])), unreadable };
}

/** Names the vanished volumes, for the alarm. */
export async function vanishedVolumes(ledger: Pick<Cluster, 'table' | 'cluster' | 'newId'>): Promise<string[]> {
  const { records, unreadable } = await readVanished(ledger);
  return [...records.map(({ pv }) => `PersistentVolume/${pv.metadata.name}`), ...unreadable.map(({ id }) => id)];
}
