import { SECOND } from '../clock.ts';
import { probeTimeout } from '../config/driver.ts';
import { errorMessage } from '../errors.ts';
import { standingOutage } from '../health/outage.ts';
import { writeDriverProbe } from '../health/probe.ts';
import { readBreaker } from '../runtime/breaker/breaker.ts';
import type { Renewal } from '../runtime/request.ts';
import type { Result } from '../runtime/result.ts';
import { done, failed, requeueAfter } from '../runtime/result.ts';
import type { Scope } from '../runtime/scope.ts';
import type { Adoptable, Sidecar } from './election.ts';
import { adoptableNamed, expiryOf, heldMarkOf, readLeases, SIDECARS, sidecarLeases } from './election.ts';
import { holderIdentity } from './holder.ts';
import { leaderStillRuns } from './leaders.ts';
import { leadershipOf } from './leadership.ts';
import { renewing } from './patches.ts';

const LEADER_POLL = 2 * SECOND;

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
 * Renews the Lease of the sidecar that this controller replaces. The request came from the sweep through the
 * controller's own queue, and its own role reaches the driver, the ledger and the cluster: so a renewal shows that the
 * whole way of the work is open.
 */
export async function renewLease(scope: Scope<unknown, Renewal>, sidecar: Sidecar): Promise<Result> {
  const { kube, clock, request, controller } = scope;
  const driver = adoptableNamed(scope.settings, request.driver);
  if (!driver) return done;

  const report = (problem: string | undefined): Promise<void> =>
    writeDriverProbe(scope, controller.name, driver.name, { revision: scope.newId(), at: clock.now(), problem });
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
  const mark = heldMarkOf(own, holder);
  if (!own || !mark) return done;
  // An outage stays out of the probe's result, which `stowage adopt` reads: only a new adoption can show that it is over.
  const { state } = await readBreaker(scope, driver.name, sidecar.calls).catch(() => ({ state: undefined }));
  const obstacle = problem ?? standingOutage(state, leadershipOf(leases, holder, driver.settings, clock.now()))?.error;
  const leaderRuns = await leaderStillRuns(kube, driver.sidecars.namespace, mark.lastLeader);
  const patch = renewing({
    own,
    other,
    holder,
    failBackAfter: driver.sidecars.failBackAfter,
    ready: !obstacle,
    leaderRuns,
    now: clock.now(),
  });
  const { phase, servesAt } = heldMarkOf(patch ? await kube.patch(sidecarLeases, own, patch) : own, holder) ?? {};
  if (obstacle) return failed(`the Lease of ${driver.name} is not renewed: ${obstacle}`);
  const waiting = patch && phase === 'adopting' && servesAt !== undefined && expiryOf(own) > clock.now();
  if (!waiting) return done;
  return requeueAfter(
    Math.max(servesAt - clock.now(), leaderRuns ? LEADER_POLL : 0),
    'the last leader may still be at work',
  );
}
