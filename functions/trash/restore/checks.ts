import { claimNameOf, type Hold } from '../../../lib/hold/placeholder.ts';
import { storageClassOf } from '../../../lib/kube/claims.ts';
import type { Claim, Draft, PersistentVolume } from '../../../lib/kube/objects.ts';
import { parseBytes } from '../../../lib/kube/quantity.ts';
import { viewName } from '../../../lib/runtime/view.ts';
import { trashCommand } from '../names.ts';

/** A held volume, and what else decides whether a claim may have it. */
export interface RestoreSource {
  pv: Draft<PersistentVolume>;
  hold: Hold;
  /** The UID of the claim's namespace. */
  namespaceUid: string | undefined;
  /** The PV's class allows expansion. */
  expandable: boolean;
}

export const namesNoClass = (claim: Claim): boolean =>
  claim.spec.storageClassName === undefined && !storageClassOf(claim);

/** Returns why a claim may have the volume only with an administrator's leave. */
export function whyNeedsAdmin(claim: Claim, { pv, hold, namespaceUid }: RestoreSource): string | undefined {
  const { namespace, name } = claim.metadata;
  // Whoever restored the PV from a backup has named its claim.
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

/** Quotas count what a claim asks for, not what it gets. */
function whyWrongSize(claim: Claim, { pv, hold, expandable }: RestoreSource): string | undefined {
  const [had = '0', has = '0'] = [hold.claim.spec.resources?.requests?.storage, pv.spec.capacity?.storage];
  const asked = parseBytes(claim.spec.resources?.requests?.storage ?? 0);
  const sizes = [parseBytes(had), parseBytes(has)];
  // A backup has the claim as it was, and the PV alone does not tell what that asked for.
  if (hold.reason === 'trash' && sizes.every((size) => asked < size))
    return `its claim asked for ${had}. Ask for as much`;
  const mustGrow = sizes.every((size) => asked > size);
  return mustGrow && !expandable ? `has ${has}, and its class does not allow expansion. Ask for ${had}` : undefined;
}

/** Kubernetes' binder compares none of this for a PV that is reserved for the claim. */
export function whyIncompatible(claim: Claim, offer: RestoreSource): string | undefined {
  const {
    volumeMode = 'Filesystem',
    accessModes = [],
    storageClassName = '',
    volumeAttributesClassName,
  } = offer.pv.spec;
  const hasMode = (claim.spec.volumeMode ?? 'Filesystem') === volumeMode;
  if (!hasMode || claim.spec.accessModes?.some((mode) => !accessModes.includes(mode)))
    return `offers only the volume mode ${volumeMode} and ${accessModes.join(', ')}`;
  if (!namesNoClass(claim) && storageClassOf(claim) !== storageClassName)
    return `needs a claim with storageClassName: "${storageClassName}"`;
  if (volumeAttributesClassName && !claim.spec.volumeAttributesClassName)
    return `needs a claim with volumeAttributesClassName: "${volumeAttributesClassName}"`;
  return whyWrongSize(claim, offer);
}

export const describeRefusal = ({ pv, hold }: Pick<RestoreSource, 'pv' | 'hold'>, why: string): string =>
  `The PV ${pv.metadata.name} is ${hold.reason === 'trash' ? 'in the trash' : 'held by Stowage'}, and ${why}`;
