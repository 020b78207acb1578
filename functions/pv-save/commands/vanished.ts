import { count, section, span, table } from '../../../lib/commands/format.ts';
import type { CommandScope, ReportPart } from '../../../lib/commands/hooks.ts';
import { mapConcurrently } from '../../../lib/concurrently.ts';
import { EBS_DRIVER } from '../../../lib/config/driver.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import { volumeKey, volumeKeyOf } from '../../../lib/volumes/identity.ts';
import { recordIdOf, volumeKeyIn } from '../records/record.ts';
import { type StoredRecord, VolumeRecords } from '../records/store.ts';
import { readVanished } from '../records/sweep.ts';

const CONCURRENT_WRITES = 16;

type Stores = Pick<CommandScope, 'kube' | 'table' | 'cluster' | 'newId'>;

export const claimNameOf = ({ claim }: StoredRecord): string | undefined => claim && `${claim.namespace}/${claim.name}`;

async function withoutPv({ kube }: Stores, records: StoredRecord[]): Promise<StoredRecord[]> {
  if (records.length === 0) return [];
  const named = new Set(await kube.listAs(persistentVolumes, {}, volumeKeyOf));
  return records.filter((record) => !named.has(volumeKeyIn(record)));
}

/** Returns the vanished volumes that still have no PV, those of one namespace's claims if that is given. */
export async function listVanished(scope: CommandScope, namespace?: string): Promise<StoredRecord[]> {
  const { records: all, unreadable } = await readVanished(scope);
  for (const { id, reason } of unreadable) scope.skipped.add(`The volume record ${id}`, reason);
  const records = all.filter(({ claim }) => !namespace || claim?.namespace === namespace);
  return (await withoutPv(scope, records)).toSorted((a, b) => a.pv.metadata.name.localeCompare(b.pv.metadata.name));
}

export function describeVanished(record: StoredRecord): object {
  const { driver, handle, pv, vanishedAt = 0 } = record;
  return {
    driver,
    handle,
    pv: pv.metadata.name,
    claim: claimNameOf(record),
    size: pv.spec.capacity?.storage,
    reclaimPolicy: pv.spec.persistentVolumeReclaimPolicy,
    since: new Date(vanishedAt).toISOString(),
  };
}

export function vanishedTable(records: StoredRecord[], now: number): string[] {
  const rows = records.map((record) => [
    record.handle,
    record.driver,
    record.pv.metadata.name,
    claimNameOf(record),
    record.pv.spec.capacity?.storage,
    record.pv.spec.persistentVolumeReclaimPolicy,
    span(now - (record.vanishedAt ?? now)),
  ]);
  return table(['VOLUME', 'DRIVER', 'PV', 'CLAIM', 'SIZE', 'POLICY', 'AGE'], rows);
}

export const CHOICES =
  'stowage vanished restore VOLUME gives one a PV, stowage vanished delete VOLUME deletes it, and ' +
  'stowage vanished forget VOLUME leaves it to you.';

const HEADING = 'Volumes whose PV has vanished';

export const listIfReadable = (scope: CommandScope, namespace?: string): Promise<StoredRecord[]> =>
  scope.skipped.or([], HEADING, () => listVanished(scope, namespace));

export const vanishedPart = ({ clock }: CommandScope, records: StoredRecord[]): Required<ReportPart> => ({
  data: { vanished: records.map(describeVanished) },
  lines: records.length > 0 ? section(HEADING, [...vanishedTable(records, clock.now()), CHOICES]) : [],
});

export async function vanishedPvsOf(scope: CommandScope, handle: string): Promise<string[]> {
  return (await listIfReadable(scope)).filter((record) => record.handle === handle).map(({ pv }) => pv.metadata.name);
}

/** For `stowage fix`: ends the record of an EBS volume without a PV, which is about to be deleted. */
export async function forgetVolume(scope: CommandScope, volumeId: string): Promise<void> {
  const store = new VolumeRecords(scope);
  const record = await store.get(recordIdOf(volumeKey(EBS_DRIVER, volumeId)));
  if (record && !(await store.remove(record))) throw new Error("Stowage's record of the volume has just changed");
}

/** For `stowage uninstall`, which says what it leaves behind. */
export async function vanishedLeftBehind(scope: CommandScope): Promise<string[]> {
  const records = await listIfReadable(scope);
  return records.map(
    ({ driver, handle, pv }) => `The volume ${handle} of ${driver} has lost its PV ${pv.metadata.name}, and stays`,
  );
}

/**
 * Runs before `stowage rebind` resumes a cluster, and says what that leads to. Unless `confirmed`, it only reads.
 * A rebuilt cluster lacks the old one's PVs, so their volumes will be listed. After an uninstall, a PV that is gone went
 * under another provisioner or by its user's wish, so its record ends.
 */
export async function recordsAtRebind(
  scope: Stores,
  { rebuilt, confirmed }: { rebuilt: boolean; confirmed: boolean },
): Promise<string[]> {
  const store = new VolumeRecords(scope);
  const missing = await withoutPv(scope, (await store.list()).records);
  if (!rebuilt) {
    const ended = confirmed ? missing.filter(({ vanishedAt }) => !vanishedAt) : [];
    await mapConcurrently(ended, CONCURRENT_WRITES, (record) => store.remove(record));
    return [];
  }
  if (missing.length === 0) return [];
  return [
    `This cluster has no PV for ${count(missing.length, 'volume')} of the old one. Rebinding deletes none. ` +
      'stowage status will list each, and raise the alarm, until it has a PV or is deleted or forgotten.',
  ];
}
