import { VOLUME_FINALIZER } from '../../../functions/pv-save/names.ts';
import { hasFinalizer } from '../../../lib/kube/finalizers.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';

const policyOf = (pv) => pv.spec.persistentVolumeReclaimPolicy;

/**
 * The volumes that users chose to keep. A PV that is being deleted takes no new finalizer,
 * so a return from Retain to Delete counts only if Stowage saw it before the deletion began.
 */
function retainedVolumes(api) {
  const everRetain = new Set<string>();
  const retained = new Set<string>();
  api.watchers.push(({ plural, before, after, actor }) => {
    const pv = after ?? before;
    if (plural !== persistentVolumes.plural) return;
    const handle = pv.spec.csi?.volumeHandle;
    if (policyOf(pv) === 'Retain') everRetain.add(handle);
    if (after && !after.metadata.deletionTimestamp) return;
    const unseen = actor === 'user' && everRetain.has(handle) && !hasFinalizer(pv, VOLUME_FINALIZER);
    if (policyOf(pv) === 'Retain' || unseen) retained.add(handle);
  });
  return retained;
}

/** No volume is leaked: at every step a PV or a ledger entry names it, and in the end a PV that is wanted. */
export function noLeak(world) {
  const { api, driver } = world;
  const retained = retainedVolumes(api);

  function withoutPv() {
    const saved = api.all(persistentVolumes).map(({ spec }) => spec.csi?.volumeHandle);
    return [...driver.volumes.values()].filter(({ handle }) => !saved.includes(handle) && !retained.has(handle));
  }

  return {
    *broken() {
      for (const { name, handle } of withoutPv()) {
        const recorded = world
          .entries('pv-save')
          .some(({ state }) => state?.includes(name) || state?.includes(`"${handle}"`));
        if (!recorded) yield `leak: neither a PV nor the ledger knows ${handle} (${name})`;
      }
    },
    *unfinished() {
      if (!world.queues.has('pv-save')) return;
      for (const { handle } of withoutPv()) yield `${handle} has no PV`;
      for (const pv of api.all(persistentVolumes)) {
        if (pv.status.phase === 'Released' && policyOf(pv) === 'Delete') yield `${pv.metadata.name} is not deleted`;
      }
    },
  };
}
