import { events, persistentVolumes, volumeAttachments } from '../../../lib/kube/resources.ts';
import { placeholders } from './listed.ts';
import { annotationOf, handleOf, policyOf, type Wishes } from './wishes.ts';

const awaitsDeletion = (pv) => pv.status.phase === 'Released' && policyOf(pv) === 'Delete';

/** An entry that `stowage status` shows as kept. Stowage may be in such doubt only when the API server or the ledger has lost history. */
export const isKept = (world, { state }) =>
  (world.api.compacted || world.ledgerRestoredAt > 0) && JSON.parse(state ?? '{}').kept === true;

const isKeptInLedger = (world, handle: string) =>
  world.entries('pv-save').some((entry) => isKept(world, entry) && entry.state.includes(`"${handle}"`));

/** No volume is leaked: at every step a PV, a placeholder or a ledger entry names it, and in the end a PV that is wanted. */
export function noLeak(world, wishes: Wishes) {
  const { api, driver } = world;

  function withoutPv() {
    const saved = api.all(persistentVolumes).map(handleOf);
    const leftByUser = (handle: string) => wishes.retained.has(handle) || wishes.abandoned.has(handle);
    return [...driver.volumes.values()].filter(
      (volume) => !saved.includes(volume.handle) && !leftByUser(volume.handle) && !world.isOthers(volume),
    );
  }

  const warned = ({ metadata }) =>
    api.all(events).some(({ involvedObject, type }) => involvedObject.uid === metadata.uid && type === 'Warning');

  /** Any other volume that must stay is held, since a sidecar would delete it. */
  function undeleted(pv): string[] {
    const { name } = pv.metadata;
    const sharing = api.all(persistentVolumes).filter((each) => handleOf(each) === handleOf(pv));
    const isAttached = api
      .all(volumeAttachments)
      .some(({ spec }) => sharing.some(({ metadata }) => metadata.name === spec.source.persistentVolumeName));
    if (!isAttached)
      return [`${name} is ${wishes.reasonToKeep(handleOf(pv)) ? 'wanted, and not held' : 'not deleted'}`];
    return warned(pv) ? [] : [`${name} stays, and no Event says why`];
  }

  return {
    *broken() {
      for (const { name, handle } of withoutPv()) {
        const recorded = world
          .entries('pv-save')
          .some(({ state }) => state?.includes(`"${name}"`) || state?.includes(`"${handle}"`));
        const held = placeholders(api).some((placeholder) => annotationOf(placeholder, 'pv')?.includes(`"${handle}"`));
        if (!recorded && !held) yield `leak: neither a PV nor the ledger knows ${handle} (${name})`;
      }
    },
    *unfinished() {
      if (!world.queues.has('pv-save')) return;
      for (const { handle } of withoutPv()) if (!isKeptInLedger(world, handle)) yield `${handle} has no PV`;
      yield* api.all(persistentVolumes).filter(awaitsDeletion).flatMap(undeleted);
    },
    /** How many volumes Stowage says that it keeps, although no user can be shown to want them. */
    keptInDoubt: () => withoutPv().filter(({ handle }) => isKeptInLedger(world, handle)).length,
  };
}
