import { BackendError, type Call } from '../backend.ts';
import type { LocationHints, VolumeAccess } from '../inspector.ts';
import type { Ec2 } from './ec2.ts';
import { regionOf } from './zones.ts';

/**
 * Whether EC2 is called in the cluster's region and account. An instance has a root volume, and can have only volumes of
 * its own account.
 */
export async function locate(
  ec2: Ec2,
  { zones, instances }: LocationHints,
  deadline: number,
): Promise<Pick<VolumeAccess, 'region' | 'location'>> {
  const region = await ec2.region();
  const named = zones.filter((zone) => regionOf(zone));
  if (named.length > 0 && !named.some((zone) => regionOf(zone) === region))
    return { region, location: { problem: `Stowage calls EC2 in ${region}, which has no zone ${named[0]}` } };
  if (instances.length === 0) return { region, location: 'unknown' };
  const attached = await ec2.volumes([{ Name: 'attachment.instance-id', Values: instances }], deadline);
  const problem = `the account in which Stowage calls EC2 has no volume in ${region} of the cluster's instances, such as ${instances[0]}`;
  return { region, location: attached.length > 0 ? 'right' : { problem } };
}

/**
 * EC2 also answers NotFound if it is asked in the wrong region or account. Throws if the cluster's zones or instances
 * show that it was.
 */
export async function confirmAbsence(ec2: Ec2, handle: string, { locationHints, deadline }: Call): Promise<void> {
  const known = await locationHints?.();
  if (!known) return;
  const { location } = await locate(ec2, known, deadline);
  if (typeof location === 'string') return;
  throw new BackendError('FailedPrecondition', `volume ${handle} was not found, but may exist: ${location.problem}`);
}
