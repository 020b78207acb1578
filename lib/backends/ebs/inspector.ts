import { mapConcurrently } from '../../concurrently.ts';
import type { Inspector, OutOfReach } from '../inspector.ts';
import { createVolume } from './create.ts';
import { EXAMPLE_REQUEST } from './create-input.ts';
import type { Ec2 } from './ec2.ts';
import { locate } from './locate.ts';
import type { Owner } from './owner.ts';
import { withoutTemplates } from './probe.ts';
import { batchesOf, isInReach, otherClusterOf } from './reach.ts';
import { type Tags, tagsOf } from './tags.ts';

const CONCURRENT_REQUESTS = 4;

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
