import {
  type Adoptable,
  holderIdentity,
  type Sidecar,
  type SidecarLease,
  sidecarLeases,
  withControllers,
} from '../../../lib/adoption/election.ts';
import { enqueueRenewals } from '../../../lib/adoption/renew.ts';
import { locationOf } from '../../../lib/backends/ebs/location.ts';
import { SECOND } from '../../../lib/clock.ts';
import { probeTimeout } from '../../../lib/config/driver.ts';
import { isEnabled } from '../../../lib/config/schema.ts';
import { errorMessage } from '../../../lib/errors.ts';
import {
  type Check,
  type CheckResult,
  check,
  checkOrWarn,
  fault,
  isFault,
  ok,
  warning,
} from '../../../lib/health/check.ts';
import { diagnoseController, diagnoseProbes } from '../../../lib/health/diagnose.ts';
import { driverProbeKey, readDriverProbe } from '../../../lib/health/probe.ts';
import { readHealth } from '../../../lib/health/survey.ts';
import { requestedProvisioner } from '../../../lib/kube/claims.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import { viewName } from '../../../lib/runtime/view.ts';
import { haltReason, readBinding, type Target } from '../../target/target.ts';
import { driverSecrets } from '../doctor/secrets.ts';
import { candidateChecks, sidecarsToReplace } from './sidecar-checks.ts';
import { checkUnrecordedCreates } from './unrecorded-creates.ts';

const PROBE_WAIT = 30 * SECOND;

/** Has the controllers probe the driver now, and returns those that gave no result in time. */
async function probeNow(target: Target, driver: Adoptable, controllers: string[]): Promise<string[]> {
  const { clock, table, cluster } = target;
  const keys = controllers.map((controller) => driverProbeKey(cluster, controller, driver.name));
  const revisions = (): Promise<unknown[]> =>
    Promise.all(keys.map(async (key) => (await readDriverProbe(table, key))?.revision));
  const before = await revisions();
  await enqueueRenewals(target, driver);
  const deadline = clock.now() + PROBE_WAIT + probeTimeout(driver.settings);
  for (; ; await clock.sleep(SECOND / 4)) {
    const after = await revisions();
    const silent = controllers.filter((_, index) => after[index] === before[index]);
    if (silent.length === 0 || clock.now() > deadline) return silent;
  }
}

/** What the health report says of the driver, and of the controllers that would serve it. */
async function checkHealth(target: Target, { name }: Adoptable, controllers: string[]): Promise<CheckResult> {
  const report = await readHealth(target);
  const driver = report.drivers.find((each) => each.name === name);
  if (!driver) throw new Error(report.errors.map(({ error }) => errorMessage(error)).join('; '));
  for (const health of report.consumers.filter(({ controller }) => controllers.includes(controller))) {
    const result = diagnoseController(health, report);
    if (isFault(result)) return { ...result, detail: `${health.controller}: ${result.detail}` };
  }
  return diagnoseProbes(driver, controllers, target.clock.now());
}

/** Only the functions can tell whether their network and their roles reach the driver. */
async function checkFunctions(target: Target, driver: Adoptable, sidecars: Sidecar[]): Promise<CheckResult> {
  const controllers = withControllers(target.controllers, sidecars).map(({ controller }) => controller);
  const off = controllers.filter((controller) => !isEnabled(target.settings, controller));
  if (off.length > 0)
    return fault(
      `${off.join(' and ')} is switched off in the settings`,
      "Stowage needs the controller that replaces each of the driver's sidecars.",
    );
  const halted = haltReason(target, await readBinding(target));
  if (halted) return fault(halted, 'stowage rebind shows what rebinding would do.');

  // It tries twice, since one dropped connection is no reason to refuse.
  for (let attempt = 1; ; attempt++) {
    const silent = await probeNow(target, driver, controllers);
    if (silent.length > 0) {
      const fix = "Deploy the stack with this driver's sidecars in its settings, and run stowage doctor.";
      return fault(`No answer from ${silent.join(' or ')}`, fix);
    }
    const result = await checkHealth(target, driver, controllers);
    if (!isFault(result) || attempt === 2) return result;
  }
}

/**
 * Driver calls in progress only warn, or a busy cluster could never be adopted. The sidecars get time to finish them,
 * and Stowage repeats the rest.
 */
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
    settings.native ? [] : checkOrWarn('Secrets', () => driverSecrets(target.kube, name)),
    checkOrWarn('calls under way', () => checkCallsUnderWay(target, name)),
    checkOrWarn('deleted claims', () => checkUnrecordedCreates(target, driver, leases[0])),
  ]);
  return checks.flat();
}
