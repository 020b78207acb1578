import {
  type DriverSettings,
  EBS_DRIVER,
  probeTimeout,
  RETIRED_EBS,
  RETIRED_SETTINGS_STEP,
} from '../../../lib/config/driver.ts';
import { errorMessage } from '../../../lib/errors.ts';
import {
  type Check,
  type CheckResult,
  fault,
  isFault,
  ok,
  search,
  unknown,
  warning,
} from '../../../lib/health/check.ts';
import { diagnose } from '../../../lib/health/diagnose.ts';
import { readHealth } from '../../../lib/health/survey.ts';
import { attributesClasses, storageClasses } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import { isLoopback } from '../../target/deployment.ts';
import type { Target } from '../../target/target.ts';

/**
 * Calls a CSI driver from this machine, which shows what it can do and needs no wait for the next probe. `reported` is
 * what the functions found, and counts for more: this machine may be outside their network.
 */
async function callDriver(
  target: Target,
  [name, settings]: [string, DriverSettings],
  reported: CheckResult,
): Promise<CheckResult> {
  const { endpoint = '', native } = settings;
  if (native || isFault(reported)) return reported;
  try {
    const capabilities = await (await target.backend(name)).capabilities(Date.now() + probeTimeout(settings));
    if (reported.result === 'warning') return reported;
    const able = (['create', 'clone', 'restore', 'modify', 'expand'] as const).filter((key) => capabilities[key]);
    return ok(`${endpoint} can ${able.join(', ') || 'do nothing that Stowage needs'}`);
  } catch (error) {
    const fix = `Check that the driver runs, and that drivers.${name}.endpoint and its tls are right.`;
    if (endpoint.startsWith('unix:') || isLoopback(`http://${endpoint}`)) return fault(errorMessage(error), fix);
    if (reported.result !== 'unknown') return reported;
    const detail = `${endpoint} does not answer this machine: ${errorMessage(error)}`;
    return warning(detail, `That is expected outside the functions' network. Otherwise: ${fix}`);
  }
}

/** The health report's checks, with each CSI driver also called from here. */
export async function healthChecks(target: Target): Promise<Check[]> {
  const reported = diagnose(await readHealth(target), target.clock.now());
  const drivers = [...target.settings.drivers].map(async (driver) => {
    const name = `driver ${driver[0]}`;
    const found = reported.find((each) => each.name === name) ?? unknown('The health report lacks it');
    return { name, ...(await callDriver(target, driver, found)) };
  });
  return [...reported.filter(({ name }) => !name.startsWith('driver ')), ...(await Promise.all(drivers))];
}

async function findRetiredClasses({ kube }: Target): Promise<CheckResult[]> {
  const [storage, attributes] = await Promise.all([
    kube.listAs(storageClasses, {}, (each) => (each.provisioner === RETIRED_EBS ? each.metadata.name : undefined)),
    kube.listAs(attributesClasses, {}, (each) => (each.driverName === RETIRED_EBS ? each.metadata.name : undefined)),
  ]);
  const unserved = fault(
    `It is retired, so no claim of the StorageClass ${listNames(storage)} gets a volume`,
    `Replace each StorageClass by one of the same name whose provisioner is ${EBS_DRIVER}.`,
  );
  const stowageOnly = warning(
    `It is retired, and no sidecar accepts the VolumeAttributesClass ${listNames(attributes)}`,
    `Move the claims to a VolumeAttributesClass whose driverName is ${EBS_DRIVER}, and delete the old one.`,
  );
  return [...(storage.length > 0 ? [unserved] : []), ...(attributes.length > 0 ? [stowageOnly] : [])];
}

/** Finds the settings and classes that still use the retired driver name, which only a user can change. */
export async function retiredNameChecks(target: Target): Promise<Check[]> {
  const inSettings = {
    name: RETIRED_EBS,
    ...fault('It is retired, and the settings still name it', `${RETIRED_SETTINGS_STEP}.`),
  };
  const inClasses = await search(RETIRED_EBS, () => findRetiredClasses(target));
  return target.deployment.hasRetiredDriver ? [inSettings, ...inClasses] : inClasses;
}
