import type { Kube } from '../kube/client.ts';
import type { PersistentVolume } from '../kube/objects.ts';
import { claims, persistentVolumes } from '../kube/resources.ts';
import { LookUp } from '../runtime/look-up.ts';
import type { Cluster } from '../runtime/ports.ts';
import { findView, type Index, type View } from '../runtime/view.ts';
import { volumeKeyOf, volumeKeysNeededBy } from '../volumes/identity.ts';
import { type ClaimedVolume, type ReasonToKeep, whyClaimNeedsVolume, whyTwinsNeedVolume } from './keep.ts';

type Reader = Pick<Cluster, 'kube' | 'clock' | 'log' | 'memo'>;

/** Indexes PVs by the volumes that they need. A PV's first key is that of its own volume. */
export const VOLUMES_BY_HANDLE: Index<PersistentVolume> = {
  name: 'pv-by-handle',
  resource: persistentVolumes,
  // A PV without a handle is indexed by its name, so that the index also tells the bridge which PV names are taken.
  keys: (pv) => [...new Set([volumeKeyOf(pv) ?? pv.metadata.name, ...volumeKeysNeededBy(pv)])],
  describe: ({ metadata }) => metadata.name,
};

const volumes = new LookUp(VOLUMES_BY_HANDLE);

/** Returns the names of the PVs that need the volume `key`. */
export const findVolumes = (reader: Reader, key: string, view: View | undefined): Promise<string[]> =>
  volumes.all(reader, key, view);

async function withClaim(kube: Kube, pv: PersistentVolume): Promise<ClaimedVolume> {
  const { namespace, name = '' } = pv.spec.claimRef ?? {};
  return { pv, claim: namespace ? await kube.get(claims, { namespace, name }) : undefined };
}

/** Reads the PV's twins: the other PVs whose data would be lost if its volume were deleted. */
export async function readTwins(reader: Reader, pv: PersistentVolume, views?: View[]): Promise<ClaimedVolume[]> {
  const { kube } = reader;
  const key = volumeKeyOf(pv) ?? '';
  const names = key ? await findVolumes(reader, key, findView(views, VOLUMES_BY_HANDLE.name, key)) : [];
  const read = names.filter((name) => name !== pv.metadata.name).map((name) => kube.get(persistentVolumes, { name }));
  const others = (await Promise.all(read)).flatMap((other) =>
    other && volumeKeysNeededBy(other).includes(key) ? [other] : [],
  );
  return Promise.all(others.map((other) => withClaim(kube, other)));
}

export interface VolumeUsers {
  keep: ReasonToKeep | undefined;
  /** The other PVs that name the volume. */
  others: PersistentVolume[];
  /** The claim that now has the name in the PV's `claimRef`. */
  claim: ClaimedVolume['claim'];
}

/** Reads who else may need the volume of a Released PV. */
export async function readReasonToKeep(reader: Reader, pv: PersistentVolume, views?: View[]): Promise<VolumeUsers> {
  const others = await readTwins(reader, pv, views);
  const own = await withClaim(reader.kube, pv);
  const keep = whyClaimNeedsVolume(own) ?? whyTwinsNeedVolume(pv, others);
  return { keep, others: others.map((other) => other.pv), claim: own.claim };
}
