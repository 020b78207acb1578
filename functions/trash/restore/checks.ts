import { claimNameOf, type Hold } from '../../../lib/hold/placeholder.ts';
import { storageClassOf } from '../../../lib/kube/claims.ts';
import type { Claim, Draft, PersistentVolume } from '../../../lib/kube/objects.ts';
import { parseBytes } from '../../../lib/kube/quantity.ts';
import { viewName } from '../../../lib/runtime/view.ts';
import { trashCommand } from '../names.ts';

/** A held volume, with the facts that decide whether a claim may have it. */
export interface RestoreSource {
  pv: Draft<PersistentVolume>;
  hold: Hold;
  /** The UID of the claim's namespace. */
  namespaceUid: string | undefined;
  /** Whether the PV's StorageClass allows expansion. */
  expandable: boolean;
}

export const namesNoClass = (claim: Claim): boolean =>
  claim.spec.storageClassName === undefined && !storageClassOf(claim);

/** Returns why only an administrator may give the volume to this claim, or undefined if the tenant may. */
function whyNeedsAdmin(claim: Claim, { pv, hold, namespaceUid }: RestoreSource): string | undefined {
  const { namespace, name } = claim.metadata;
  // The administrator who restored the PV from a backup has already chosen this claim in its `claimRef`.
  if (hold.reason === 'restored' && viewName(claim.metadata) === claimNameOf(hold)) return undefined;
  if (hold.reason === 'trash' && namespaceUid !== undefined && namespaceUid === hold.namespaceUid) return undefined;
  const earlier = hold.reason === 'trash' ? 'an earlier namespace of this name' : 'an earlier claim';
  const isSameName = namespace === hold.claim.metadata.namespace;
  // The claim's owner reads this, and must not learn whose volume it is.
  const command = isSameName
    ? trashCommand('restore', pv.metadata.name, namespace)
    : `${trashCommand('restore', pv.metadata.name)} --to-namespace ${namespace}`;
  return `belonged to ${isSameName ? earlier : 'another namespace'}. Someone who may edit PVs can allow this, with: ${command} --name ${name}`;
}

/** Quotas count what a claim requests, not what it gets, so a smaller request would evade them. */
function whyWrongSize(claim: Claim, { pv, hold, expandable }: RestoreSource): string | undefined {
  const [had = '0', has = '0'] = [hold.claim.spec.resources?.requests?.storage, pv.spec.capacity?.storage];
  const asked = parseBytes(claim.spec.resources?.requests?.storage ?? 0);
  const sizes = [parseBytes(had), parseBytes(has)];
  // Only the trash knows the old claim's request. For a PV from a backup, `had` is just the capacity.
  if (hold.reason === 'trash' && sizes.every((size) => asked < size))
    return `its claim asked for ${had}. Ask for as much`;
  const mustGrow = sizes.every((size) => asked > size);
  return mustGrow && !expandable ? `has ${has}, and its class does not allow expansion. Ask for ${had}` : undefined;
}

/** Why the claim does not match the PV. Kubernetes' binder checks none of this once `claimRef` names the claim. */
export function whyIncompatible(claim: Claim, source: RestoreSource): string | undefined {
  const { spec } = source.pv;
  const { volumeMode = 'Filesystem', accessModes = [], storageClassName = '', volumeAttributesClassName } = spec;
  const hasMode = (claim.spec.volumeMode ?? 'Filesystem') === volumeMode;
  if (!hasMode || claim.spec.accessModes?.some((mode) => !accessModes.includes(mode)))
    return `offers only the volume mode ${volumeMode} and ${accessModes.join(', ')}`;
  if (!namesNoClass(claim) && storageClassOf(claim) !== storageClassName)
    return `needs a claim with storageClassName: "${storageClassName}"`;
  if (volumeAttributesClassName && !claim.spec.volumeAttributesClassName)
    return `needs a claim with volumeAttributesClassName: "${volumeAttributesClassName}"`;
  return whyWrongSize(claim, source);
}

export const whyRefused = (claim: Claim, source: RestoreSource): string | undefined =>
  whyNeedsAdmin(claim, source) ?? whyIncompatible(claim, source);

export const describeRefusal = ({ pv, hold }: Pick<RestoreSource, 'pv' | 'hold'>, why: string): string =>
  `The PV ${pv.metadata.name} is ${hold.reason === 'trash' ? 'in the trash' : 'held by Stowage'}, and ${why}`;
