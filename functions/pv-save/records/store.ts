import { errorMessage } from '../../../lib/errors.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import {
  atRevision,
  checkFormat,
  ITEM_ABSENT,
  type Item,
  type Key,
  LEDGER_FORMAT,
  replacing,
} from '../../../lib/ledger/table.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import { validate } from '../../../lib/validate.ts';
import { volumeKey } from '../../../lib/volumes/identity.ts';
import type { Saving } from '../provision/state.ts';
import {
  contentOf,
  idOf,
  recordIdOf,
  recordIdOfPv,
  recordOf,
  recordRequest,
  recordSchema,
  type VolumeRecord,
} from './record.ts';

export interface StoredRecord extends VolumeRecord {
  id: string;
  revision: string;
}

export interface RecordListing {
  records: StoredRecord[];
  unreadable: { id: string; reason: string }[];
}

/** The time and the resourceVersion at which one of the sweep's lists of PVs began. */
export type ListStart = { at: number; resourceVersion: string };

function fromItem(item: Item): StoredRecord {
  const record = validate(
    recordSchema,
    JSON.parse(String(checkFormat(item).record)),
    `ledger item ${item.pk} ${item.sk}`,
  );
  return { ...record, id: item.sk, revision: String(item.revision) };
}

/**
 * One cluster's volume records. Those that have vanished are in an index too, so that the sweep can count them each
 * minute without reading the rest. The index is written after the record, and the sweep's list repairs it after a
 * crash.
 */
export class VolumeRecords {
  readonly #ledger: Pick<Cluster, 'table' | 'cluster' | 'newId'>;

  constructor(ledger: Pick<Cluster, 'table' | 'cluster' | 'newId'>) {
    this.#ledger = ledger;
  }

  async get(id: string): Promise<StoredRecord | undefined> {
    const item = await this.#ledger.table.get(this.#key('volumes', id));
    return item && fromItem(item);
  }

  async list(): Promise<RecordListing> {
    const listing: RecordListing = { records: [], unreadable: [] };
    for (const item of await this.#ledger.table.query(this.#key('volumes').pk)) {
      try {
        listing.records.push(fromItem(item));
      } catch (error) {
        listing.unreadable.push({ id: item.sk, reason: errorMessage(error) });
      }
    }
    return listing;
  }

  /** Writes `record` whatever is stored. */
  async overwrite(record: VolumeRecord): Promise<void> {
    await this.#ledger.table.put(this.#item(record));
  }

  /**
   * Writes `record` if the stored one is still `previous`. Returns it as stored, or undefined if it was not written.
   */
  async replace(previous: StoredRecord | undefined, record: VolumeRecord): Promise<StoredRecord | undefined> {
    const item = this.#item(record);
    if (!(await this.#ledger.table.put(item, replacing(previous?.revision, item.revision)))) return undefined;
    if (record.vanishedAt || previous?.vanishedAt) await this.index(item.sk, record);
    return fromItem(item);
  }

  /** Returns false if someone else has written the record since it was read. */
  async remove({ id, revision, vanishedAt }: StoredRecord): Promise<boolean> {
    const unchanged = { any: [atRevision(revision), ITEM_ABSENT] };
    if (!(await this.#ledger.table.delete(this.#key('volumes', id), unchanged))) return false;
    if (vanishedAt) await this.index(id, undefined);
    return true;
  }

  /** Removes a record whatever it says. */
  async erase(id: string): Promise<void> {
    await this.#ledger.table.delete(this.#key('volumes', id));
  }

  /** Makes the index agree with `record`. */
  async index(id: string, record: VolumeRecord | undefined): Promise<void> {
    const { table } = this.#ledger;
    const key = this.#key('vanished', id);
    await (record?.vanishedAt ? table.put({ ...key, v: LEDGER_FORMAT }) : table.delete(key));
  }

  async isIndexed(id: string): Promise<boolean> {
    return (await this.#ledger.table.get(this.#key('vanished', id))) !== undefined;
  }

  /** The ids in the index. A volume may have got a PV since. */
  async indexed(): Promise<string[]> {
    return (await this.#ledger.table.query(this.#key('vanished').pk)).map(({ sk }) => sk);
  }

  /** The sweep's last two lists, the earlier first. A PV that the later one lacks went after the earlier. */
  async lastLists(): Promise<ListStart[]> {
    const item = await this.#ledger.table.get(this.#key('cluster', 'volume-lists'));
    return item ? (checkFormat(item).lists as ListStart[]) : [];
  }

  async noteList(start: ListStart): Promise<void> {
    const lists = [...(await this.lastLists()).slice(-1), start];
    await this.#ledger.table.put({ ...this.#key('cluster', 'volume-lists'), v: LEDGER_FORMAT, lists });
  }

  #item(record: VolumeRecord): Item & { revision: string } {
    const json = JSON.stringify(recordSchema.parse(record));
    return { ...this.#key('volumes', idOf(record)), v: LEDGER_FORMAT, revision: this.#ledger.newId(), record: json };
  }

  #key(partition: string, sk = ''): Key {
    return { pk: `${this.#ledger.cluster}#${partition}`, sk };
  }
}

const recordOfDraft = ({ clusterUid }: Cluster, { pv, absentAt }: Saving): VolumeRecord => ({
  ...recordOf(pv as PersistentVolume, clusterUid),
  resourceVersion: absentAt,
});

/** Call before the claim's entry forgets the volume. `saved` is its PV, if that has been read. */
export async function rememberSaved(scope: Cluster, state: Saving, saved: PersistentVolume | undefined): Promise<void> {
  const draft = recordOfDraft(scope, state);
  const pv = saved ?? (await scope.kube.get(persistentVolumes, state.pv.metadata));
  const records = new VolumeRecords(scope);
  // Without a PV of its own, the draft is written only if there is no record: another claim's PV may have the volume.
  if (pv && recordIdOfPv(pv) === idOf(draft)) await records.overwrite(recordOf(pv, scope.clusterUid));
  else await records.replace(undefined, draft);
}

/**
 * For a PV that was removed before the claim's entry had seen it. Its history then tells whether a user kept the
 * volume.
 */
export async function rememberRemoved(scope: Scope, state: Saving): Promise<void> {
  const record = recordOfDraft(scope, state);
  await new VolumeRecords(scope).replace(undefined, record);
  await scope.enqueue([recordRequest(idOf(record), state.pv.metadata.name)]);
}

/** Whether a volume has had a PV, and has been neither deleted nor kept since. */
export async function isRemembered(scope: Cluster, driver: string, handle: string): Promise<boolean> {
  return (await new VolumeRecords(scope).get(recordIdOf(volumeKey(driver, handle)))) !== undefined;
}

/**
 * Call before a PV loses its finalizer. Under Retain it can go at any time afterwards, and the record must know why.
 */
export async function rememberIfRetained(scope: Cluster, pv: PersistentVolume): Promise<void> {
  if (pv.spec.persistentVolumeReclaimPolicy === 'Delete') return;
  const records = new VolumeRecords(scope);
  const record = await records.get(recordIdOfPv(pv));
  const current = recordOf(pv, scope.clusterUid, record);
  if (record?.pv.metadata.name !== pv.metadata.name || contentOf(record) === contentOf(current)) return;
  await records.replace(record, current);
}

/** Call once the volume is deleted, and before its PV goes. */
export const forgetDeleted = (scope: Cluster, pv: PersistentVolume): Promise<void> =>
  new VolumeRecords(scope).erase(recordIdOfPv(pv));
