import { persistentVolumes } from '../../../lib/kube/resources.ts';

const policyOf = (pv) => pv.spec.persistentVolumeReclaimPolicy;

/** No volume is leaked: at every step a PV or a ledger entry names it, and in the end a PV that is wanted. */
export function noLeak(world) {
  const { api, driver } = world;
  const retained = new Set<string>();
  api.watchers.push(({ plural, before, after }) => {
    const given = plural === persistentVolumes.plural && !after && policyOf(before) === 'Retain';
    if (given) retained.add(before.spec.csi?.volumeHandle);
  });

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
