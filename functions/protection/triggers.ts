import { attributesClassesOf } from '../../lib/kube/claims.ts';
import { claims, persistentVolumes, pods } from '../../lib/kube/resources.ts';
import type { Hint } from '../../lib/loop/message.ts';
import { type Memory, type Trigger, trigger, type ViewChange } from '../../lib/loop/trigger.ts';
import { CLAIM, CLASS, claimsHeldBy, type Need, needOf, type Protected, VOLUME, volumeHolders } from './decide.ts';

const needing = ({ resource, finalizer }: Protected): Trigger<Need> =>
  trigger({ resource, view: (object, settings) => needOf(object, finalizer, settings) });

const claimNeeds = needing(CLAIM);
const classNeeds = needing(CLASS);

const volumeNeeds = trigger({
  resource: persistentVolumes,
  view(volume, settings) {
    const need = needOf(volume, VOLUME.finalizer, settings);
    return need === 'release' && volumeHolders(volume).length > 0 ? 'held' : need;
  },
});

const unlessEmpty = (names: string[]): string[] | undefined => (names.length > 0 ? names : undefined);

/**
 * Wakes the terminating objects that a user has let go of. One that the bridge does not yet know to be terminating
 * needs no message now: its own event is still to come, and the reconciler will then read live state.
 */
function wakeReleased(held: Trigger<Need>, namespaced: boolean) {
  return ({ key, before = [], after = [] }: ViewChange<string[]>, memory: Memory): Hint[] =>
    before
      .filter((name) => !after.includes(name))
      .map((name) => memory.find(held, namespaced ? key.namespace : '', name))
      .flatMap((seen) => (seen?.view === 'release' ? [seen.key] : []));
}

export const triggers: Trigger[] = [
  claimNeeds,
  volumeNeeds,
  classNeeds,
  trigger({
    resource: pods,
    view: (pod) => unlessEmpty(claimsHeldBy(pod).map(({ name }) => name)),
    wake: wakeReleased(claimNeeds, true),
    sweep: 'never',
  }),
  trigger({
    resource: claims,
    view: (claim) => unlessEmpty(attributesClassesOf(claim)),
    wake: wakeReleased(classNeeds, false),
    sweep: 'never',
  }),
  trigger({
    resource: persistentVolumes,
    view: ({ spec }) => (spec.volumeAttributesClassName ? [spec.volumeAttributesClassName] : undefined),
    wake: wakeReleased(classNeeds, false),
    sweep: 'never',
  }),
];
