import { isEnabled } from '../config/schema.ts';
import type { Cluster, Queues } from '../runtime/ports.ts';
import type { Adoptable } from './election.ts';
import { leaseName, type Replacer, withControllers } from './election.ts';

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
