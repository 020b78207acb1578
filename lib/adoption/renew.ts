import { SECOND } from '../clock.ts';
import { probeTimeout } from '../config/driver.ts';
import { isEnabled } from '../config/schema.ts';
import { errorMessage } from '../errors.ts';
import { standingOutage } from '../health/outage.ts';
import { driverProbeKey, writeProbeResult } from '../health/probe.ts';
import { readBreaker } from '../runtime/breaker/breaker.ts';
import type { Cluster, Queues } from '../runtime/ports.ts';
import type { Renewal } from '../runtime/request.ts';
import { done, failed, type Result, requeueAfter } from '../runtime/result.ts';
import type { Scope } from '../runtime/scope.ts';
import {
  type Adoptable,
  adoptableNamed,
  expiryOf,
  heldAdoptionOf,
  holderIdentity,
  leaseName,
  type Replacer,
  readLeases,
  SIDECARS,
  type Sidecar,
  sidecarLeases,
  withControllers,
} from './election.ts';
import { leaderStillRuns } from './last-leader.ts';
import { leadershipOf } from './leadership.ts';
import { renewing } from './patches.ts';

const LEADER_POLL = 2 * SECOND;

export type Sender = Pick<Cluster, 'cluster' | 'settings'> & {
  queues: Queues;
  controllers: readonly Replacer[];
};

/** Asks the controllers that replace a driver's sidecars to probe it, and to renew its Leases. */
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

/** Returns why the function could not do this driver's work now, or undefined if it could. */
async function findProblem(
  scope: Scope<unknown, Renewal>,
  driver: Adoptable,
  { calls }: Sidecar,
): Promise<string | undefined> {
  try {
    await (await scope.backend(driver.name)).probe(calls, scope.clock.now() + probeTimeout(driver.settings));
    return undefined;
  } catch (error) {
    return errorMessage(error).slice(0, 512);
  }
}

/**
 * Renews the Lease of the sidecar that this controller replaces. The request comes from the sweep, through the
 * controller's own queue. So a renewal proves that the queue, the role, the ledger and the driver all work.
 */
export async function renewLease(scope: Scope<unknown, Renewal>, sidecar: Sidecar): Promise<Result> {
  const { kube, clock, request, controller } = scope;
  const driver = adoptableNamed(scope.settings, request.driver);
  if (!driver) return done;

  const key = driverProbeKey(scope.cluster, controller.name, driver.name);
  const report = (problem: string | undefined): Promise<void> =>
    writeProbeResult(scope.table, key, { revision: scope.newId(), at: clock.now(), problem });
  const problem = await findProblem(scope, driver, sidecar);
  const [holder, leases] = await Promise.all([holderIdentity(scope), readLeases(kube, driver)]).catch(
    async (error: unknown) => {
      await report(errorMessage(error));
      throw error;
    },
  );
  await report(problem);

  const index = SIDECARS.indexOf(sidecar);
  const [own, other] = [leases[index], leases[1 - index]];
  const adoption = heldAdoptionOf(own, holder);
  if (!own || !adoption) return done;
  // An outage stays out of the probe's result, which `stowage adopt` reads: only a new adoption can show that it is
  // over.
  const { state } = await readBreaker(scope, driver.name, sidecar.calls).catch(() => ({ state: undefined }));
  const obstacle = problem ?? standingOutage(state, leadershipOf(leases, holder, driver.settings, clock.now()))?.error;
  const leaderRuns = await leaderStillRuns(kube, driver.sidecars.namespace, adoption.lastLeader);
  const patch = renewing({
    own,
    other,
    holder,
    failBackAfter: driver.sidecars.failBackAfter,
    ready: !obstacle,
    leaderRuns,
    now: clock.now(),
  });
  const { phase, servesAt } = heldAdoptionOf(patch ? await kube.patch(sidecarLeases, own, patch) : own, holder) ?? {};
  if (obstacle) return failed(`the Lease of ${driver.name} is not renewed: ${obstacle}`);
  const waiting = patch && phase === 'adopting' && servesAt !== undefined && expiryOf(own) > clock.now();
  if (!waiting) return done;
  return requeueAfter(
    Math.max(servesAt - clock.now(), leaderRuns ? LEADER_POLL : 0),
    'the last leader may still be at work',
  );
}
