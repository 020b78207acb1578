import { mapConcurrently } from '../../concurrently.ts';
import { BackendError, type Call } from '../backend.ts';
import type { Inspector, LocationHints, OutOfReach, VolumeAccess } from '../inspector.ts';
import { createVolume } from './create.ts';
import { EXAMPLE_REQUEST } from './create-input.ts';
import type { Ec2 } from './ec2.ts';
import type { Owner } from './owner.ts';
import { withoutTemplates } from './probe.ts';
import { batchesOf, isInReach, otherClusterOf } from './reach.ts';
import { type Tags, tagsOf } from './tags.ts';
import { regionOf } from './zones.ts';

const CONCURRENT_REQUESTS = 4;

/**
 * Whether EC2 is called in the cluster's region and account. An instance has a root volume, and can have only volumes of
 * its own account.
 */
async function locate(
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

function byReach(tags: Map<string, Tags>, { clusterId }: Owner): Omit<OutOfReach, 'region'> {
  const { untagged = [], foreign = [] } = Object.groupBy(tags.keys(), (id) => {
    const own = tags.get(id) ?? new Map();
    if (isInReach(own, clusterId)) return 'inReach';
    return otherClusterOf(own, clusterId) ? 'foreign' : 'untagged';
  });
  return { untagged, foreign };
}

export function inspectorOf(ec2: Ec2, owner: Owner): Inspector {
  async function describeAll<T>(ids: string[], deadline: number, ask: (some: string[]) => Promise<T[]>): Promise<T[]> {
    const found = await mapConcurrently(batchesOf(ids), CONCURRENT_REQUESTS, async (some) => {
      const awaitTurn = await ec2.reserve('Describe', deadline);
      await awaitTurn();
      return ask(some);
    });
    return found.flat();
  }

  return {
    async findVolumes(handles, locationHints, deadline) {
      const [{ region, location }, volumes] = await Promise.all([
        locate(ec2, locationHints, deadline),
        describeAll(handles, deadline, (Values) => ec2.volumes([{ Name: 'volume-id', Values }], deadline)),
      ]);
      const tags = new Map(volumes.map((volume) => [volume.VolumeId ?? '', tagsOf(volume)]));
      const missing = handles.filter((id) => !tags.has(id));
      return { region, location: tags.size > 0 ? 'right' : location, missing, ...byReach(tags, owner) };
    },

    async findSnapshots(handles, deadline) {
      const snapshots = await describeAll(handles, deadline, (some) => ec2.snapshots(some, deadline));
      const tags = new Map(snapshots.map((snapshot) => [snapshot.SnapshotId ?? '', tagsOf(snapshot)]));
      return { region: await ec2.region(), ...byReach(tags, owner) };
    },

    async createTrial(name, parameters, call) {
      const request = { ...EXAMPLE_REQUEST, name, parameters };
      return (await createVolume(ec2, request, withoutTemplates(owner), call)).handle;
    },

    async deleteTrial(name, handle, deadline) {
      const ids = handle ? [handle] : (await ec2.volumesNamed(name, deadline)).map(({ VolumeId }) => VolumeId);
      for (const id of ids) await ec2.deleteVolume(id, deadline);
    },
  };
}
