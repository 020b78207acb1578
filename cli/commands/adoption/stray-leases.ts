import {
  adoptableDrivers,
  deleteCommand,
  HOLDER_PREFIX,
  holderIdentity,
  isUnattended,
  leaseKeys,
  leaseName,
  qualifiedLeaseName,
  type SidecarLease,
  sidecarLeases,
  withControllers,
} from '../../../lib/adoption/election.ts';
import { isEnabled } from '../../../lib/config/schema.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { type Check, type CheckResult, fault, search } from '../../../lib/health/check.ts';
import type { Target } from '../../target/target.ts';

export function isLedBySidecar(lease: SidecarLease, now: number): boolean {
  const holder = lease.spec?.holderIdentity;
  return Boolean(holder && !holder.startsWith(HOLDER_PREFIX)) && !isUnattended(lease, now);
}

/**
 * Stowage always serves a driver that has no `sidecars` in its settings, even while sidecars do too. Only a command can
 * notice that, since the functions may not list Leases.
 */
async function findRivalSidecars(
  { kube, settings, clock, controllers }: Target,
  driver: string,
): Promise<CheckResult[]> {
  const replaced = withControllers(controllers).filter(({ controller }) => isEnabled(settings, controller));
  const lists = replaced.map((each) =>
    kube.list(sidecarLeases, { fieldSelector: `metadata.name=${leaseName(each, driver)}` }),
  );
  const led = (await Promise.all(lists)).flat().filter((lease) => isLedBySidecar(lease, clock.now()));
  if (!led[0]) return [];
  const leases = led.map(({ metadata }) => qualifiedLeaseName(metadata)).join(' and ');
  const detail = `A sidecar holds ${leases}, and works beside Stowage. A claim can get two volumes, and a kept volume can be deleted`;
  const fix = `Add sidecars: { namespace: ${led[0].metadata.namespace} } to drivers.${driver}, and deploy. Or remove the sidecars.`;
  return [fault(detail, fix)];
}

interface StrayLeases {
  problem: string;
  command: string;
}

/** Finds the Leases that this deployment holds and its settings no longer name. Nothing renews or releases those. */
export async function findStrayLeases(target: Target): Promise<StrayLeases | undefined> {
  const named = new Set(adoptableDrivers(target.settings).flatMap(leaseKeys).map(qualifiedLeaseName));
  const unnamed = await target.kube.listAs(sidecarLeases, {}, (lease) =>
    lease.spec?.holderIdentity?.startsWith(HOLDER_PREFIX) && !named.has(qualifiedLeaseName(lease.metadata))
      ? lease
      : undefined,
  );
  // The ledger is read only if need be, since it may be gone once `stowage dev` has stopped.
  if (unnamed.length === 0) return undefined;
  const holder = await holderIdentity(target);
  const keys = unnamed.filter(({ spec }) => spec?.holderIdentity === holder).map(({ metadata }) => metadata);
  if (keys.length === 0) return undefined;
  return {
    problem: `Stowage holds Leases that its settings do not name: ${keys.map(qualifiedLeaseName).join(', ')}`,
    command: deleteCommand(keys),
  };
}

/** Stowage always serves a driver without `sidecars`, so deleting the Leases first would have the sidecars serve it too. */
export const strayLeaseFix = ({ command }: StrayLeases): string =>
  `Put the driver's sidecars back in the settings as they were, and deploy. Or, once Stowage no longer serves it, run: ${command}`;

/** For `doctor`: a row for each way in which the Leases and the settings disagree. */
export async function strayLeaseChecks(target: Target): Promise<Check[]> {
  const withoutSidecars = [...target.settings.drivers].flatMap(([name, { sidecars }]) => (sidecars ? [] : name));
  const checks = await Promise.all([
    search('stray Leases', async () => {
      const strays = await findStrayLeases(target);
      return strays ? [fault(strays.problem, strayLeaseFix(strays))] : [];
    }),
    ...withoutSidecars.map((driver) => search(`sidecars of ${driver}`, () => findRivalSidecars(target, driver))),
  ]);
  return checks.flat();
}

/** For `uninstall`. Once the functions are halted, it is safe to delete them. */
export async function strayLeaseSteps(target: Target): Promise<string[]> {
  try {
    const strays = await findStrayLeases(target);
    return strays ? [`${strays.problem}. To let their sidecars lead, run: ${strays.command}`] : [];
  } catch (error) {
    return [`Delete any Lease that this deployment still holds. They could not be looked for: ${errorMessage(error)}`];
  }
}
