import { EBS_DRIVER, RETIRED_EBS, RETIRED_SETTINGS_STEP } from '../../../lib/config/driver.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { type Check, type CheckResult, fault, warning } from '../../../lib/health/check.ts';
import { attributesClasses, storageClasses } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import type { Target } from '../../target/target.ts';

async function classFindings({ kube }: Target): Promise<CheckResult[]> {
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

/** What still has the retired name, and only a user can change. It is empty when there is nothing to say. */
export async function retiredNameChecks(target: Target): Promise<Check[]> {
  const inSettings = fault('It is retired, and the settings still name it', `${RETIRED_SETTINGS_STEP}.`);
  const inClasses = await classFindings(target).catch((error: unknown): CheckResult[] => [
    { result: 'unknown', detail: `Its classes could not be looked for: ${errorMessage(error)}` },
  ]);
  const findings = [...(target.deployment.hasRetiredDriver ? [inSettings] : []), ...inClasses];
  return findings.map((finding) => ({ name: RETIRED_EBS, ...finding }));
}
