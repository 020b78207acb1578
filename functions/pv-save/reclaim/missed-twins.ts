import { provisionerOf } from '../../../lib/backends/ownership.ts';
import type { ClusterSettings } from '../../../lib/config/schema.ts';
import { errorFields, errorMessage } from '../../../lib/errors.ts';
import { isDeletionAllowed, keptFor } from '../../../lib/hold/keep-mark.ts';
import { HOLD_ENDED, isRetained } from '../../../lib/hold/names.ts';
import { trashPolicyOf } from '../../../lib/hold/trash-policy.ts';
import { isGone } from '../../../lib/kube/errors.ts';
import { readPresentVersion, replayAvailable } from '../../../lib/kube/history.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { keyOf, type Request } from '../../../lib/runtime/request.ts';
import { MAX_VIEW_NAMES, type View } from '../../../lib/runtime/view.ts';
import type { ListComparison } from '../../../lib/runtime/watch.ts';
import { volumeKeyOf } from '../../../lib/volumes/identity.ts';
import { RETAINED_BY_HANDLE } from '../indexes.ts';
import { type ListStart, VolumeRecords } from '../records/store.ts';

// Twins are PVs with the same volume. A twin under Retain keeps the volume, even once it is gone. The bridge may miss a
// short-lived twin while it is down, so these functions find those in the API server's watch history.

/** A PV under Delete, with only what it takes to find its twins. The sweep keeps this for a whole list. */
interface DeletablePv {
  request: Request;
  volume: string;
  createdAt: string;
  noted: string[];
}

/** A PV under Retain. `goneAt` is empty if it has been removed and nothing says when. */
interface Twin {
  name: string;
  createdAt: string;
  goneAt: string | undefined;
}

/** Whether Stowage notes a PV's twins on it: it has one of Stowage's drivers, or the trash applies to it. */
export const isGuardedByTwins = (pv: PersistentVolume, { drivers }: ClusterSettings): boolean =>
  drivers.has(provisionerOf(pv) ?? '') || trashPolicyOf(pv) !== undefined;

/**
 * Returns undefined for a PV that needs no search. A user who allows the deletion, or purges the volume, overrules past
 * twins.
 */
function asDeletable(pv: PersistentVolume, settings: ClusterSettings): DeletablePv | undefined {
  const { annotations, creationTimestamp: createdAt = '' } = pv.metadata;
  const overruled =
    isDeletionAllowed(pv) || (pv.status?.phase === 'Released' && annotations?.[HOLD_ENDED] !== undefined);
  const volume = volumeKeyOf(pv);
  if (!volume || isRetained(pv) || overruled || !isGuardedByTwins(pv, settings)) return undefined;
  return { request: keyOf(persistentVolumes, pv), volume, createdAt, noted: keptFor(pv) };
}

/** The PVs under Retain, by the volumes that they need. */
class Twins {
  readonly #byVolume = new Map<string, Twin[]>();
  /** The resourceVersion at which the watch history ended, if nothing proved that it was complete. */
  endedEarlyAt?: number;

  add(pv: PersistentVolume, { listed }: { listed: boolean }): void {
    const { name, creationTimestamp: createdAt = '', deletionTimestamp = '' } = pv.metadata;
    for (const volume of RETAINED_BY_HANDLE.keys(pv)) {
      const twins = this.#byVolume.get(volume) ?? [];
      twins.push({ name, createdAt, goneAt: listed ? undefined : deletionTimestamp });
      this.#byVolume.set(volume, twins);
    }
  }

  /**
   * Adds each PV as it last was, from the earliest of `lists` that the API server still remembers, up to `until` or
   * now. It throws if the read fails in a way that may pass.
   */
  async addHistory(cluster: Cluster, lists: ListStart[], until?: number): Promise<void> {
    for (const { resourceVersion } of lists) {
      const to = until ?? (await readPresentVersion(cluster.kube, persistentVolumes));
      try {
        const replay = await replayAvailable(cluster, persistentVolumes, { from: Number(resourceVersion), to });
        if (replay.failure) throw replay.failure;
        for (const pv of new Map(replay.objects.map((each) => [each.metadata.uid, each])).values())
          this.add(pv, { listed: false });
        if (replay.reached < to) this.endedEarlyAt = replay.reached;
        return;
      } catch (error) {
        if (!isGone(error)) throw error;
      }
    }
  }

  /** A PV that went before this one came is no twin: that is how a user moves a volume from one PV to another. */
  unnotedOn({ request, volume, createdAt, noted }: DeletablePv): string[] {
    const overlaps = (twin: Twin): boolean =>
      twin.goneAt === undefined || twin.goneAt > createdAt || twin.createdAt >= createdAt;
    const names = (this.#byVolume.get(volume) ?? []).filter(overlaps).map(({ name }) => name);
    return [...new Set(names).difference(new Set([request.name, ...noted]))];
  }
}

/** Finds the twins under Retain that the bridge has missed: those in the sweep's list, and those since its last. */
export async function compareTwins(cluster: Cluster): Promise<ListComparison<PersistentVolume>> {
  const lists = await new VolumeRecords(cluster).lastLists();
  const twins = new Twins();
  const deletable: DeletablePv[] = [];
  let resourceVersion = '';
  return {
    add(page) {
      resourceVersion = page.resourceVersion;
      for (const pv of page.items) twins.add(pv, { listed: true });
      deletable.push(...page.items.flatMap((pv) => asDeletable(pv, cluster.settings) ?? []));
    },
    async end() {
      // The twins in the list are noted all the same. A deletion reads this part of the history again.
      await twins
        .addHistory(cluster, deletable.length > 0 ? lists.slice(-1) : [])
        .catch((error: unknown) => cluster.log.warn(errorFields(error), "could not read the PVs' history"));
      return deletable.flatMap((pv) => {
        const names = twins.unnotedOn(pv).slice(0, MAX_VIEW_NAMES);
        const views = [{ index: RETAINED_BY_HANDLE.name, key: pv.volume, resourceVersion, names }];
        return names.length > 0 ? [{ ...pv.request, views }] : [];
      });
    },
  };
}

const WAITS = "the deletion waits for the PVs' history";

/** Returns the twins since the sweep's last lists, up to `until` or now. */
async function readMissed(cluster: Cluster, until?: number): Promise<Twins> {
  const lists = await new VolumeRecords(cluster).lastLists();
  const twins = new Twins();
  const earlier = lists.filter(({ resourceVersion }) => until === undefined || Number(resourceVersion) < until);
  await twins.addHistory(cluster, earlier, until).catch((cause: unknown) => {
    throw new Error(`${WAITS}, which could not be read: ${errorMessage(cause)}`, { cause });
  });
  return twins;
}

/** The time before the bridge began to watch is the same for every PV, so an execution environment reads it once. */
function readGap(cluster: Cluster, until: number): Promise<Twins> {
  const gaps = cluster.memo.get(Twins, () => new Map<number, Promise<Twins>>());
  const reading = gaps.get(until) ?? readMissed(cluster, until);
  gaps.set(until, reading);
  const forget = (): boolean => gaps.get(until) === reading && gaps.delete(until);
  reading.then(({ endedEarlyAt }) => endedEarlyAt === undefined || forget(), forget);
  return reading;
}

/**
 * Finds the missed twins of one PV that is about to be deleted. `view` says since when the bridge has been watching,
 * and without a view the bridge may be down. It throws while the history cannot be read, so that the deletion is tried
 * again.
 */
export async function findMissedTwins(cluster: Cluster, pv: PersistentVolume, view?: View): Promise<string[]> {
  const deletable = asDeletable(pv, cluster.settings);
  if (!deletable) return [];
  const twins = await (view ? readGap(cluster, Number(view.listedAt ?? 0)) : readMissed(cluster));
  // On Kubernetes 1.30, a history without recent changes can never be proved complete, so it is accepted. One that
  // lacks this PV's own last change is certainly behind.
  if (twins.endedEarlyAt !== undefined && twins.endedEarlyAt < Number(pv.metadata.resourceVersion)) {
    throw new Error(`${WAITS}, in which the API server is behind`);
  }
  return twins.unnotedOn(deletable);
}
