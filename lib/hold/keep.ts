import { PROVISIONED_BY, PROVISIONER_IDENTITY } from '../backends/ownership.ts';
import type { Claim, PersistentVolume } from '../kube/objects.ts';
import { listNames } from '../list-names.ts';
import { isDeletionAllowed, isMarkedToKeep, KEEP_VOLUME, keepMarksApply } from './keep-mark.ts';
import { type HoldReason, isHeld, isHeldAsTwin, isRetained } from './names.ts';
import { trashPolicyOf } from './trash-policy.ts';

/** The field managers that write a claim's UID into a PV because that claim exists. */
const BINDERS = /^stowage$|^kube-controller-manager$|provisioner/;

/** A PV, with the claim that now has the namespace and the name in its `claimRef`. */
export interface ClaimedVolume {
  pv: PersistentVolume;
  claim: Claim | undefined;
}

/** Why a volume must not be deleted now. */
export interface ReasonToKeep {
  reason: string;
  /** Undefined where the PV needs no hold, since Kubernetes is about to bind it again. */
  holdFor?: HoldReason;
  /** The other PVs that may be set to Retain and removed while Stowage does not look. */
  awaited?: string[];
}

type ManagedFields = { 'f:spec'?: { 'f:claimRef'?: { 'f:uid'?: object } } };

/** The field managers that wrote the UID in a PV's `claimRef`. */
export const claimUidWriters = ({ metadata }: PersistentVolume): string[] =>
  (metadata.managedFields ?? [])
    .filter(({ fieldsV1 }) => (fieldsV1 as ManagedFields | undefined)?.['f:spec']?.['f:claimRef']?.['f:uid'])
    .map(({ manager = '' }) => manager);

/** A provisioner made the volume, and someone else wrote this PV together with the UID of a claim. */
function isRestoredCopy(pv: PersistentVolume): boolean {
  const { metadata, spec } = pv;
  const writers = claimUidWriters(pv);
  const provisioned = Boolean(
    spec.csi ? spec.csi.volumeAttributes?.[PROVISIONER_IDENTITY] : metadata.annotations?.[PROVISIONED_BY],
  );
  return provisioned && writers.length > 0 && !writers.some((manager) => BINDERS.test(manager));
}

/** Returns why a Released PV's claim may still want the volume, or undefined if the claim is gone for good. */
export function whyClaimNeedsVolume({ pv, claim }: ClaimedVolume): ReasonToKeep | undefined {
  const { name } = pv.metadata;
  const claimName = `${pv.spec.claimRef?.namespace}/${pv.spec.claimRef?.name}`;
  // A claim that was bound to another PV releases this one, and lives on.
  if (claim && claim.metadata.uid === pv.spec.claimRef?.uid && (claim.spec.volumeName || name) === name) {
    return { reason: `its claim ${claimName} still exists` };
  }
  if (isRestoredCopy(pv) && !isDeletionAllowed(pv)) {
    return { holdFor: 'restored', reason: `it looks restored from a backup, and waits for its claim ${claimName}` };
  }
  if (trashPolicyOf(pv)) return { holdFor: 'trash', reason: `the trash covered its claim ${claimName}` };
  const isNamed = claim?.spec.volumeName === name;
  return isNamed ? { holdFor: 'named', reason: `the claim ${claimName} names it, under a new UID` } : undefined;
}

/** A twin that is held only waits for the other PVs, and so does one that is Released for deletion. */
function needsVolume(other: ClaimedVolume): boolean {
  const { pv } = other;
  if (isRetained(pv)) return true;
  return !isHeldAsTwin(pv) && (pv.status?.phase !== 'Released' || whyClaimNeedsVolume(other) !== undefined);
}

/** `others` are the other PVs that name the volume. With `overruling`, one that has been removed counts for nothing. */
export function whyTwinsNeedVolume(
  pv: PersistentVolume,
  others: ClaimedVolume[],
  overruling = false,
): ReasonToKeep | undefined {
  const users = others.filter(needsVolume).map((other) => other.pv);
  if (users.length > 0) {
    const names = listNames(users.map(({ metadata }) => metadata.name));
    // A held PV cannot be removed without Stowage.
    const awaited = users.filter((user) => !isHeld(user)).map(({ metadata }) => metadata.name);
    return {
      holdFor: 'twin',
      reason: `the PV ${names} names the same volume, and its reclaim policy now decides`,
      awaited,
    };
  }
  if (overruling || !isMarkedToKeep(pv) || !keepMarksApply([pv, ...others.map((other) => other.pv)])) return undefined;
  return {
    holdFor: 'twin',
    reason: `another PV named the same volume and may have been removed to keep it, or a user set ${KEEP_VOLUME}`,
  };
}
