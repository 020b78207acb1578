import { isEnabled } from '../config/schema.ts';
import type { Cluster, Metrics, Queues } from '../runtime/ports.ts';
import type { Adoptable } from './election.ts';
import { leaseName, type Replacer, withControllers } from './election.ts';
import { isLost, readLeadership, whoServes } from './leadership.ts';

type Sender = Pick<Cluster, 'cluster' | 'settings'> & {
  queues: Queues;
  controllers: readonly Replacer[];
};

/** Asks the two functions to report on a driver, and to renew its Leases. */
export async function enqueueRenewals(
  { cluster, settings, queues, controllers }: Sender,
  { name, sidecars }: Adoptable,
): Promise<void> {
  const sends = withControllers(controllers)
    .filter(({ controller }) => isEnabled(settings, controller))
    .map((sidecar) => {
      const lease = { namespace: sidecars.namespace, name: leaseName(sidecar, name) };
      return queues.send(sidecar.controller, [{ type: 'renewal', driver: name, ...lease, cluster }]);
    });
  await Promise.all(sends);
}

/** The sweep reads the Leases itself, since a function that has stopped cannot report the fail-back that follows. */
export async function sweepDriver(scope: Cluster & Sender & { metrics: Metrics }, driver: Adoptable): Promise<void> {
  const report = async (): Promise<void> => {
    const leadership = await readLeadership(scope, driver.name);
    const lost = isLost(leadership);
    if (lost)
      scope.log.error(
        { driver: driver.name, state: leadership.state },
        `the driver is served by ${whoServes(leadership)}`,
      );
    scope.metrics({ FailedBackDrivers: Number(lost) });
  };
  await Promise.all([enqueueRenewals(scope, driver), report()]);
}
