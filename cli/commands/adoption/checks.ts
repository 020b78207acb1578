import type { Adoptable, Sidecar, SidecarLease } from '../../../lib/adoption/election.ts';
import { sidecarLeases, withControllers } from '../../../lib/adoption/election.ts';
import { holderIdentity } from '../../../lib/adoption/holder.ts';
import type { Readiness } from '../../../lib/adoption/readiness.ts';
import { readReadiness } from '../../../lib/adoption/readiness.ts';
import { enqueueRenewals } from '../../../lib/adoption/sweep.ts';
import { locationOf } from '../../../lib/backends/ebs/location.ts';
import { SECOND } from '../../../lib/clock.ts';
import { probeTimeout } from '../../../lib/config/driver.ts';
import { isEnabled } from '../../../lib/config/schema.ts';
import type { Check, CheckResult } from '../../../lib/health/check.ts';
import { check, fault, ok, warning } from '../../../lib/health/check.ts';
import { requestedProvisioner } from '../../../lib/kube/claims.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import { viewName } from '../../../lib/runtime/view.ts';
import type { Target } from '../../target/target.ts';
import { haltReason, readBinding } from '../../target/target.ts';
import { driverSecrets } from '../doctor/secrets.ts';
import { candidateChecks, sidecarsToReplace, unlessUnreadable } from './cluster-checks.ts';
import { checkUnrecordedCreates } from './unrecorded-creates.ts';

const REPORT_PATIENCE = 30 * SECOND;

/** Has the functions probe the driver. Returns those that did not report in time, and a problem that one found. */
async function askFunctions(
  target: Target,
  driver: Adoptable,
  sidecars: Sidecar[],
): Promise<{ silent: string[]; problem?: string }> {
  const { clock } = target;
  const asked = withControllers(target.controllers, sidecars);
  const read = (): Promise<(Readiness | undefined)[]> =>
    Promise.all(asked.map(({ controller }) => readReadiness(target, controller, driver.name)));
  const before = await read();
  await enqueueRenewals(target, driver);
  const deadline = clock.now() + REPORT_PATIENCE + probeTimeout(driver.settings);
  for (; ; await clock.sleep(SECOND / 4)) {
    const fresh = (await read()).map((report, index) =>
      report?.revision === before[index]?.revision ? undefined : report,
    );
    const silent = asked.filter((_, index) => !fresh[index]).map(({ controller }) => controller);
    if (silent.length === 0 || clock.now() > deadline)
      return { silent, problem: fresh.find((report) => report?.problem)?.problem };
  }
}

/** The functions are asked, since only they can tell whether their network and their roles reach the driver. */
async function checkFunctions(target: Target, driver: Adoptable, sidecars: Sidecar[]): Promise<CheckResult> {
  const { settings } = target;
  const off = withControllers(target.controllers, sidecars)
    .map(({ controller }) => controller)
    .filter((each) => !isEnabled(settings, each));
  if (off.length > 0)
    return fault(
      `${off.join(' and ')} is switched off in the settings`,
      "Stowage needs the controller that replaces each of the driver's sidecars.",
    );
  const halted = haltReason(target, await readBinding(target));
  if (halted) return fault(halted, 'stowage rebind shows what rebinding would do.');

  // One dropped connection is no reason to refuse.
  const first = await askFunctions(target, driver, sidecars);
  const { silent, problem } = first.problem ? await askFunctions(target, driver, sidecars) : first;
  if (problem) {
    return fault(
      `The functions cannot serve ${driver.name}: ${problem}`,
      "Check the driver's settings, the functions' roles and network, and the chart's version.",
    );
  }
  if (silent.length === 0) return ok(sidecars.length > 1 ? 'pv-save and modify both reach it' : 'pv-save reaches it');
  return fault(
    `No answer from ${silent.join(' or ')}`,
    "Deploy the stack with this driver's sidecars in its settings, and run stowage doctor.",
  );
}

/** They do not block, or a busy cluster could never be adopted: the leaders get time to end them, and Stowage repeats the rest. */
async function checkCallsUnderWay({ kube }: Target, driver: string): Promise<CheckResult> {
  const busy = await kube.listAs(claims, {}, (claim) => {
    const { spec, status } = claim;
    const changing =
      status?.modifyVolumeStatus?.status === 'InProgress' ||
      status?.allocatedResourceStatuses?.storage === 'ControllerResizeInProgress';
    return requestedProvisioner(claim) === driver && (!spec.volumeName || changing)
      ? viewName(claim.metadata)
      : undefined;
  });
  return busy.length === 0
    ? ok('None')
    : warning(`A call may be under way for ${listNames(busy)}. Stowage repeats it under the same name`);
}

/** A dry run of the write shows that the operator may take the Leases. */
async function checkAccess({ kube }: Target, leases: (SidecarLease | undefined)[]): Promise<CheckResult> {
  for (const lease of leases) if (lease) await kube.update(sidecarLeases, lease, () => ({}), { dryRun: true });
  return ok('You may write the Leases');
}

export async function adoptionChecks(
  target: Target,
  driver: Adoptable,
  leases: (SidecarLease | undefined)[],
): Promise<Check[]> {
  const { name, settings, sidecars } = driver;
  const holder = await holderIdentity(target);
  const backend = settings.native ? await target.backend(name) : undefined;
  const candidate = {
    kube: target.kube,
    driver: name,
    namespace: sidecars.namespace,
    leases,
    holder,
    settings,
    checkParameters: backend?.checkParameters?.bind(backend),
    clusterId: backend && locationOf(settings, target.settings.eks).clusterId,
  };
  const checks = await Promise.all([
    check('driver', 'Run stowage doctor.', () => checkFunctions(target, driver, sidecarsToReplace(leases))),
    check('access', 'Run it as a cluster administrator.', () => checkAccess(target, leases)),
    candidateChecks(candidate),
    settings.native ? [] : unlessUnreadable('Secrets', () => driverSecrets(target.kube, name)),
    unlessUnreadable('calls under way', () => checkCallsUnderWay(target, name)),
    unlessUnreadable('deleted claims', () => checkUnrecordedCreates(target, driver, leases[0])),
  ]);
  return checks.flat();
}
