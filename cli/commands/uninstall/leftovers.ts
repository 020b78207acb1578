import {
  adoptableDrivers,
  holderIdentity,
  isHeldBy,
  leaseName,
  sidecarLeases,
  sidecarReplacedBy,
} from '../../../lib/adoption/election.ts';
import { count } from '../../../lib/commands/format.ts';
import type { ClusterSettings } from '../../../lib/config/schema.ts';
import { listNames } from '../../../lib/list-names.ts';
import type { Controller } from '../../../lib/runtime/controller.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import { workOf } from '../../target/ledger.ts';
import type { Target } from '../../target/target.ts';
import { listHeld } from './holds.ts';
import { nameOf, removalsOf, uninstallScope } from './plan.ts';

/** Something that waits for a controller, and so would wait for ever with that controller off. */
export interface Leftover {
  what: string;
  /** What to do while the controller is on. */
  remedy: string;
}

const MOST_NAMED = 3;

const some = (names: string[], describe: (named: string) => string, remedy: string): Leftover[] =>
  names.length > 0 ? [{ what: describe(listNames(names, MOST_NAMED)), remedy }] : [];

/** Entries that hold only a lease or a backoff are left out, since dropping them loses nothing. */
async function unsettled({ entries }: Target, controller: Controller): Promise<Leftover[]> {
  const work = (await entries.list(controller)).map((entry) => workOf(entry));
  return some(
    work.filter(({ risk, passive }) => risk && !passive).map(({ object }) => describeKey(object)),
    (named) => `its work on ${named} is unsettled`,
    'Let it finish, or end it with stowage settle. stowage status lists it',
  );
}

async function stuck(target: Target, controller: Controller): Promise<Leftover[]> {
  const names = (await controller.stuck?.(target)) ?? [];
  return some(names, (named) => `an operator has yet to see to ${named}`, 'stowage status says how');
}

async function adopted(target: Target, controller: Controller): Promise<Leftover[]> {
  const sidecar = sidecarReplacedBy(controller);
  if (!sidecar) return [];
  const held = adoptableDrivers(target.settings).map(async ({ name, sidecars: { namespace } }) => {
    const lease = await target.kube.get(sidecarLeases, { namespace, name: leaseName(sidecar, name) });
    if (!lease || !isHeldBy(lease, await holderIdentity(target))) return [];
    return [{ what: `it has the place of ${name}'s ${sidecar.program}`, remedy: `Run stowage release ${name} --yes` }];
  });
  return (await Promise.all(held)).flat();
}

async function held(target: Target, { name }: Controller): Promise<Leftover[]> {
  const volumes = name === 'trash' ? await listHeld(target) : [];
  return some(
    volumes,
    (named) => `${count(volumes.length, 'held volume')} would never expire: ${named}`,
    'Restore, keep or purge each. stowage trash list -A shows them',
  );
}

async function finalized(target: Target, controller: Controller, settings: ClusterSettings): Promise<Leftover[]> {
  // `isOurs` is false while the controller is off, so ask with it on, as it was when it added the finalizer.
  const whileOn = { ...settings, concerns: { ...settings.concerns, [controller.name]: true } };
  const scope = uninstallScope({ ...target, settings: whileOn }, false);
  const found = controller.finalizers.map(async (finalizer) =>
    some(
      (await removalsOf(finalizer, scope)).map(nameOf),
      (named) => `nothing would remove the finalizer ${finalizer.name} from ${named}`,
      finalizer.remedy ?? 'Wait until Stowage has removed it',
    ),
  );
  return (await Promise.all(found)).flat();
}

/** Only reads. `next` are the settings under which the controller is off: they say who else removes a finalizer. */
export async function findLeftovers(
  target: Target,
  controller: Controller,
  next = target.settings,
): Promise<Leftover[]> {
  // A driver that the new settings drop still has its PVs.
  const drivers = new Map([...target.settings.drivers, ...next.drivers]);
  const found = await Promise.all([
    unsettled(target, controller),
    stuck(target, controller),
    adopted(target, controller),
    held(target, controller),
    finalized(target, controller, { ...next, drivers }),
  ]);
  return found.flat();
}
