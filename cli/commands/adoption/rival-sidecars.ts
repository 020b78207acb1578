import type { SidecarLease } from '../../../lib/adoption/election.ts';
import {
  HOLDER_PREFIX,
  isUnattended,
  leaseName,
  qualifiedLeaseName,
  sidecarLeases,
  withControllers,
} from '../../../lib/adoption/election.ts';
import { isEnabled } from '../../../lib/config/schema.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { type Check, fault } from '../../../lib/health/check.ts';
import type { Target } from '../../target/target.ts';

function isLedBySidecar(lease: SidecarLease, now: number): boolean {
  const holder = lease.spec?.holderIdentity;
  return Boolean(holder && !holder.startsWith(HOLDER_PREFIX)) && !isUnattended(lease, now);
}

async function checkDriver({ kube, settings, clock, controllers }: Target, driver: string): Promise<Check[]> {
  const name = `sidecars of ${driver}`;
  try {
    const replaced = withControllers(controllers).filter(({ controller }) => isEnabled(settings, controller));
    const lists = replaced.map((each) =>
      kube.list(sidecarLeases, { fieldSelector: `metadata.name=${leaseName(each, driver)}` }),
    );
    const led = (await Promise.all(lists)).flat().filter((lease) => isLedBySidecar(lease, clock.now()));
    if (!led[0]) return [];
    const leases = led.map(({ metadata }) => qualifiedLeaseName(metadata)).join(' and ');
    const detail = `A sidecar holds ${leases}, and works beside Stowage. A claim can get two volumes, and a kept volume can be deleted`;
    const fix = `Add sidecars: { namespace: ${led[0].metadata.namespace} } to drivers.${driver}, and deploy. Or remove the sidecars.`;
    return [{ name, ...fault(detail, fix) }];
  } catch (error) {
    return [{ name, result: 'unknown', detail: `They could not be looked for: ${errorMessage(error)}` }];
  }
}

/** Stowage serves a driver without `sidecars` in its settings whoever else does, and its functions may not list Leases. */
export async function rivalSidecarChecks(target: Target): Promise<Check[]> {
  const drivers = [...target.settings.drivers].flatMap(([name, { sidecars }]) => (sidecars ? [] : name));
  return (await Promise.all(drivers.map((name) => checkDriver(target, name)))).flat();
}
