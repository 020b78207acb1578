import type { Volume } from '@aws-sdk/client-ec2';
import { PROVISION_ENTRIES, type ProvisionState } from '../../../functions/pv-save/api.ts';
import { TAG, tagsOf } from '../../../lib/backends/ebs/tags.ts';
import { handleOf } from '../../../lib/backends/migration.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import type { Listing } from '../../../lib/ledger/entries.ts';
import { ebsVolumeId } from '../../../lib/volumes/naming.ts';
import { claimOf, ebsVolumeOf, type Inventory } from './inventory.ts';

/** What a volume's tags say that it was made for. Each is empty if they do not say. */
export interface Origin {
  /** The name that it was provisioned under. A node's own disk has none. */
  name: string;
  claimNamespace: string;
  claimName: string;
}

/** Everything that can account for a volume. */
export interface Owners {
  ledger?: Listing<ProvisionState>;
  /** The UIDs of the claims that have no PV. */
  waitingClaims: Iterable<string>;
  /** The names of the placeholders. A held PV is absent while it is written anew. */
  placeholders: Iterable<string>;
  /** The handles that PVs name. */
  handles: Iterable<string | undefined>;
}

const UID_LENGTH = 36;

export function originOf(volume: Volume): Origin {
  const tags = tagsOf(volume);
  return {
    name: tags.get(TAG.volumeName) ?? tags.get(TAG.pvName) ?? '',
    claimNamespace: tags.get(TAG.claimNamespace) ?? '',
    claimName: tags.get(TAG.claimName) ?? '',
  };
}

/** A PV's handle, and for an EBS volume the id that EC2 knows it by. */
export function volumeIdOf(pv: Pick<PersistentVolume, 'spec'>): string | undefined {
  const handle = handleOf(pv);
  return handle && ebsVolumeId(handle);
}

/** A provisioned name ends in the UID of the claim that it was made for. */
export const claimUidIn = (name: string): string => name.slice(-UID_LENGTH);

/**
 * Returns the test of whether something accounts for a volume. The volume must have been listed first and the PVs last:
 * a ledger entry, or for the stock provisioner an unbound claim, lasts until the PV exists.
 */
export function ownedBy({
  ledger,
  waitingClaims,
  placeholders,
  handles,
}: Owners): (volumeId: string, name: string) => boolean {
  const states = ledger?.entries.flatMap(({ state }) => state ?? []) ?? [];
  const named = new Set([...states.map((state) => ('handle' in state ? state.handle : undefined)), ...handles]);
  const creating = states.map((state) => (state.phase === 'creating' ? state.request.name : undefined));
  const awaited = new Set([...creating, ...placeholders]);
  const waiting = new Set(waitingClaims);
  // An item that cannot be read still has its claim's UID in its key, and may name the volume in its text.
  const unreadable = ledger?.unreadable.filter(({ key }) => key.sk.startsWith(`${PROVISION_ENTRIES.name}#`)) ?? [];
  const mentioned = (word: string): boolean => unreadable.some(({ key, text }) => `${key.sk} ${text}`.includes(word));
  return (volumeId, name) => {
    const uid = claimUidIn(name);
    return named.has(volumeId) || awaited.has(name) || waiting.has(uid) || [volumeId, uid].some(mentioned);
  };
}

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
