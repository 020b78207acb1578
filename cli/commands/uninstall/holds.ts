import { GUARD, type HoldEnding, loadTrashCommands } from '../../../functions/trash/api.ts';
import { MINUTE } from '../../../lib/clock.ts';
import { count } from '../../../lib/commands/format.ts';
import { HOLD_ENDED, TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { admissionPolicies, claims, namespaces, policyBindings } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import { until } from '../../../lib/until.ts';
import type { Target } from '../../target/target.ts';
import type { Found } from './plan.ts';

const MOST_NAMED = 20;

export const listHeld = async (target: Target): Promise<string[]> =>
  (await loadTrashCommands()).listHeldVolumes(target);

export const endHolds = async (target: Target, how: HoldEnding): Promise<void> =>
  (await loadTrashCommands()).endAllHolds(target, how);

export const askAboutHeld = (held: string[]): string =>
  `Stowage holds ${count(held.length, 'volume')}: ${listNames(held, MOST_NAMED)}. Add --trash keep to set their PVs to ` +
  'Retain, or --trash purge to delete those in the trash';

export const describeEnding = (held: string[], how: HoldEnding): string =>
  how === 'keep'
    ? `Set the PVs of ${count(held.length, 'held volume')} to Retain, for you to delete: ${listNames(held, MOST_NAMED)}`
    : `Delete those of ${count(held.length, 'held volume')} that nothing needs, and set the others to Retain: ${listNames(held, MOST_NAMED)}`;

/** The trash's namespace and its ValidatingAdmissionPolicy, in the order of their removal. Helm leaves them. */
export async function findHoldObjects(kube: Kube): Promise<Found[]> {
  const named = [
    { resource: namespaces, name: TRASH_NAMESPACE },
    { resource: policyBindings, name: GUARD },
    { resource: admissionPolicies, name: GUARD },
  ];
  const found = named.map(async ({ resource, name }) => {
    const object = await kube.get(resource, { name });
    return object ? [{ resource, object }] : [];
  });
  return (await Promise.all(found)).flat();
}

/** The policy goes last, so that it still refuses the deletion of a placeholder claim that holds a volume. */
export async function removeHoldObjects({ kube, clock }: Target, objects: Found[]): Promise<void> {
  const left = async (): Promise<number> =>
    (await kube.list(claims, { namespace: TRASH_NAMESPACE, metadataOnly: true })).length;
  await until(`the claims in ${TRASH_NAMESPACE} to go`, async () => (await left()) === 0, MINUTE, clock);
  for (const { resource, object } of objects) {
    await kube.update(resource, object, () => ({ metadata: { annotations: { [HOLD_ENDED]: object.metadata.uid } } }));
    await kube.delete(resource, object);
    // Nothing can be installed into a namespace that is still terminating.
    await until(
      `${object.metadata.name} to go`,
      async () => !(await kube.get(resource, object.metadata)),
      MINUTE,
      clock,
    );
  }
}
