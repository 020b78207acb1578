import type { Adoptable } from '../../../lib/adoption/election.ts';
import { locationOf } from '../../../lib/backends/ebs/location.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { type Check, check, fault } from '../../../lib/health/check.ts';
import type { Target } from '../../target/target.ts';
import { unlessUnreadable } from './cluster-checks.ts';
import { checkKeys } from './ebs-keys.ts';
import { checkSnapshots } from './ebs-snapshots.ts';
import { volumeChecks } from './ebs-volumes.ts';

const FIX = 'Run stowage doctor.';

/** What native EBS must prove beyond the `earlier` checks. No volume is made for an adoption that is refused anyway. */
export async function ebsChecks(
  target: Target,
  driver: Adoptable,
  earlier: Check[],
  confirmed: boolean,
): Promise<Check[]> {
  const faults = earlier.filter(({ result }) => result === 'fault').map(({ name }) => name);
  if (faults.includes('driver')) return [];
  const { clusterId } = locationOf(driver.settings, target.settings.eks);
  const volumes = await volumeChecks(target, driver.name, clusterId).catch((error: unknown) => [
    { name: 'region and account', ...fault(errorMessage(error), FIX) },
  ]);
  const read = [
    ...volumes,
    await unlessUnreadable('snapshot tags', () => checkSnapshots(target, driver.name, clusterId)),
  ];
  if (faults.length > 0 || volumes.some(({ result }) => result === 'fault')) return read;
  return [...read, await check('KMS keys', FIX, () => checkKeys(target, driver.name, confirmed))];
}
