import { PROVISION_ENTRIES } from '../../../functions/pv-save/api.ts';
import { handleOf } from '../../../lib/backends/migration.ts';
import { MINUTE } from '../../../lib/clock.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { ebsVolumeId } from '../../../lib/volumes/naming.ts';
import type { EbsVolume, Inventory, Sources, Tagged } from './inventory.ts';
import { claimOf, ebsVolumeOf, isMadeHere, isPlaceholder, pathOf, pvOf } from './inventory.ts';

const UID_LENGTH = 36;
/** EC2's clock and the cluster's may differ. */
const CLOCK_ALLOWANCE = MINUTE;

/** A PV's handle, and for an EBS volume the id that EC2 knows it by. */
export function volumeIdOf(pv: Pick<PersistentVolume, 'spec'>): string | undefined {
  const handle = handleOf(pv);
  return handle && ebsVolumeId(handle);
}

/** A provisioned name ends in the UID of the claim that it was made for. */
const claimUidIn = (name: string): string => name.slice(-UID_LENGTH);

/**
 * The volumes that Kubernetes made and that nothing here accounts for. They must have been listed first and the PVs
 * last: a ledger entry, or for the stock provisioner an unbound claim, lasts until the PV exists.
 */
export function volumesWithoutOwner(inventory: Inventory & Pick<Sources, 'ebs' | 'claims' | 'pvs'>): EbsVolume[] {
  const { ebs, ledger, claims, pvs, pods = [], workloads = [] } = inventory;
  const states = ledger?.listing?.entries.flatMap(({ state }) => state ?? []) ?? [];
  // A claim that has lost its PV still wants its data.
  const waiting = new Map([...claims].filter(([, claim]) => !pvOf(inventory, claim)));
  const waitingUids = new Set(waiting.values().map(({ uid }) => uid));
  const handles = new Set([
    ...states.map((state) => ('handle' in state ? state.handle : undefined)),
    ...pvs.values().map(({ handle }) => handle),
    ...[...pods, ...workloads].flatMap((user) => user.handles),
  ]);
  const names = new Set([
    ...states.map((state) => (state.phase === 'creating' ? state.request.name : undefined)),
    // A held PV is absent while it is written anew.
    ...waiting.values().map((claim) => (isPlaceholder(claim) ? claim.name : undefined)),
  ]);
  // An item that cannot be read still has its claim's UID in its key, and may name the volume in its text.
  const unreadable = ledger?.listing?.unreadable.filter(({ key }) => key.sk.startsWith(`${PROVISION_ENTRIES.name}#`));
  const mentioned = (word: string): boolean =>
    Boolean(unreadable?.some(({ key, text }) => `${key.sk} ${text}`.includes(word)));
  const isOwned = ({ id, name }: EbsVolume): boolean =>
    handles.has(id) || names.has(name) || waitingUids.has(claimUidIn(name)) || [id, claimUidIn(name)].some(mentioned);
  // A provisioner may be set to cut the UID in a name short.
  const isAwaited = ({ name, claimNamespace, claimName, createdAt = Infinity }: EbsVolume): boolean => {
    const claim = waiting.get(pathOf({ namespace: claimNamespace, name: claimName }));
    return Boolean(claim && (claim.volumeName === name || createdAt >= claim.createdAt - CLOCK_ALLOWANCE));
  };
  return [...ebs.volumes.values()].filter(
    (volume) => volume.name && volume.state !== 'creating' && !isOwned(volume) && !isAwaited(volume),
  );
}

/** Whether the tags say that it is this cluster's, and name no other. */
export const isOursAlone = (inventory: Inventory, tagged: Tagged, isOurId: (id: string) => boolean): boolean =>
  (isMadeHere(inventory, tagged) ?? tagged.clusterIds.length > 0) && tagged.clusterIds.every(isOurId);

/**
 * What this cluster is called in EBS tags, and how that is known. A PV may have been imported from another cluster,
 * with that one's tags. So tags count if the volume was made for a claim of this cluster, whose UID no other has, and
 * otherwise only as a last resort, if all of them agree.
 */
export function clusterIdsOf(inventory: Inventory, known: ReadonlyMap<string, string>): ReadonlyMap<string, string> {
  if ([...known.values()].includes('--cluster-id')) return known;
  const [proven, seen] = [new Set<string>(), new Set<string>()];
  for (const pv of inventory.pvs?.values() ?? []) {
    const volume = ebsVolumeOf(inventory, pv);
    const madeHere = volume && claimOf(inventory, pv)?.uid === claimUidIn(volume.name);
    for (const id of volume?.clusterIds ?? []) (madeHere && volume?.clusterIds.length === 1 ? proven : seen).add(id);
  }
  const ids = new Map([...[...proven].map((id) => [id, 'the volumes made for its claims'] as const), ...known]);
  return ids.size === 0 && seen.size === 1 ? new Map([...seen].map((id) => [id, GUESSED])) : ids;
}

export const GUESSED = "its PVs' volumes, which may have come from another cluster";
