import { SECOND } from '../../../lib/clock.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import { MARK_LEASE, markLeases } from '../../../lib/ledger/mark.ts';
import { FUNCTION_TIMEOUT } from './world.ts';

/**
 * An operator who takes the ledger back to an earlier moment, under running functions, and tells Stowage nothing. The
 * moment is from before the last sweep and any invocation that still runs, as a point-in-time restore's is. Neither it nor the restore falls into an
 * uninstall, whose halt is in the ledger and would come back or be lifted.
 */
export function ledgerRewinder(world, { isUninstalling = () => false, afterwards = () => {} }) {
  const { api, table, scheduler, random, cluster } = world;
  /** The names of the volumes that only the lost items knew of. No ledger can account for one until it gets a PV. */
  const forgotten = new Set<string>();
  let pending = false;
  world.isOthers = ({ name }) => forgotten.has(name);
  api.watchers.push(({ plural, after }) => {
    if (plural === persistentVolumes.plural && after) forgotten.delete(after.metadata.name);
  });

  /** An entry knows a volume by its name, or only by its handle. */
  function namesInEntries() {
    const words = world.entries('pv-save').flatMap(({ state }) => state?.match(/(pvc|vol)-[-\w]+/g) ?? []);
    return new Set(words.map((word) => world.driver.volumes.get(word)?.name ?? word));
  }
  const markInCluster = () => Number(Object.values(api.find(markLeases, MARK_LEASE)?.metadata.annotations ?? {})[0]);

  return {
    /** Backs the ledger up now, and restores it some minutes later. */
    async rewindToNow() {
      if (pending || isUninstalling()) return;
      pending = true;
      const restore = table.backUp();
      const { count = 0 } = table.get({ pk: `${cluster}#cluster`, sk: 'mark' }) ?? {};
      world.note(() => 'the ledger is backed up');
      await scheduler.sleep(FUNCTION_TIMEOUT);
      while (!(markInCluster() > count)) await scheduler.sleep(SECOND);
      await scheduler.sleep(random.spread(1, 20 * SECOND));
      while (isUninstalling()) await scheduler.sleep(SECOND);
      const known = namesInEntries();
      restore();
      world.ledgerRestoredAt = scheduler.now;
      for (const name of known.difference(namesInEntries()))
        if (!api.find(persistentVolumes, { name })) forgotten.add(name);
      world.note(() => 'the ledger is restored', [...forgotten]);
      world.touched = true;
      afterwards();
      // Work that the backup brings back is found by the next sweep.
      await scheduler.sleep(70 * SECOND);
      pending = false;
    },
    isPending: () => pending,
  };
}
