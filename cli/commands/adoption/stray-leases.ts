import {
  adoptableDrivers,
  deleteCommand,
  HOLDER_PREFIX,
  leaseKeys,
  qualifiedLeaseName,
  sidecarLeases,
} from '../../../lib/adoption/election.ts';
import { holderIdentity } from '../../../lib/adoption/holder.ts';
import { errorMessage } from '../../../lib/errors.ts';
import type { Check } from '../../../lib/health/check.ts';
import { fault } from '../../../lib/health/check.ts';
import type { Target } from '../../target/target.ts';
import { rivalSidecarChecks } from './rival-sidecars.ts';

export interface StrayLeases {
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
  // The ledger is asked only if need be, since that of a stopped dev may be gone.
  if (unnamed.length === 0) return undefined;
  const holder = await holderIdentity(target);
  const keys = unnamed.filter(({ spec }) => spec?.holderIdentity === holder).map(({ metadata }) => metadata);
  if (keys.length === 0) return undefined;
  return {
    problem: `Stowage holds Leases that its settings do not name: ${keys.map(qualifiedLeaseName).join(', ')}`,
    command: deleteCommand(keys),
  };
}

/** A driver without `sidecars` is always Stowage's, so deleting its Leases first would have both sides serve it. */
export const strayCure = ({ command }: StrayLeases): string =>
  `Put the driver's sidecars back in the settings as they were, and deploy. Or, once Stowage no longer serves it, run: ${command}`;

async function unnamedLeaseChecks(target: Target): Promise<Check[]> {
  const name = 'stray Leases';
  try {
    const strays = await findStrayLeases(target);
    return strays ? [{ name, ...fault(strays.problem, strayCure(strays)) }] : [];
  } catch (error) {
    return [{ name, result: 'unknown', detail: `They could not be looked for: ${errorMessage(error)}` }];
  }
}

/** For `doctor`: where the Leases and the settings disagree. It is empty when there is nothing to say. */
export async function strayLeaseChecks(target: Target): Promise<Check[]> {
  return (await Promise.all([unnamedLeaseChecks(target), rivalSidecarChecks(target)])).flat();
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
