import { PROVISIONED_BY, PROVISIONER_IDENTITY } from '../backends/ownership.ts';
import type { Claim, PersistentVolume } from '../kube/objects.ts';
import { listNames } from '../list-names.ts';
import { isDeletionAllowed, isMarkedToKeep, KEEP_VOLUME, keepMarksApply } from './keep-mark.ts';
import { type HoldReason, isHeld, isHeldAsTwin, isRetained } from './names.ts';
import { trashPolicyOf } from './trash-policy.ts';

/** The field managers that write a claim's UID into a PV only when they have seen that claim exist. */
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
  /** The other PVs to list in `KEPT_FOR`: a user may set them to Retain and remove them without Stowage seeing it. */
  awaited?: string[];
}

type ManagedFields = { 'f:spec'?: { 'f:claimRef'?: { 'f:uid'?: object } } };

/** The field managers that wrote the UID in a PV's `claimRef`. */
export const claimUidWriters = ({ metadata }: PersistentVolume): string[] =>
  (metadata.managedFields ?? [])
    .filter(({ fieldsV1 }) => (fieldsV1 as ManagedFields | undefined)?.['f:spec']?.['f:claimRef']?.['f:uid'])
    .map(({ manager = '' }) => manager);

/** Whether the PV looks restored from a backup: its volume was provisioned, but no binder wrote its claim's UID. */
function isRestoredCopy(pv: PersistentVolume): boolean {
  const { metadata, spec } = pv;
  const writers = claimUidWriters(pv);
  const provisioned = Boolean(
    spec.csi ? spec.csi.volumeAttributes?.[PROVISIONER_IDENTITY] : metadata.annotations?.[PROVISIONED_BY],
  );
  return provisioned && writers.length > 0 && !writers.some((manager) => BINDERS.test(manager));
}

/** Returns why a Released PV's claim may still need the volume, or undefined if the claim is gone for good. */
export function whyClaimNeedsVolume({ pv, claim }: ClaimedVolume): ReasonToKeep | undefined {
  const { name } = pv.metadata;
  const claimName = `${pv.spec.claimRef?.namespace}/${pv.spec.claimRef?.name}`;
  // Kubernetes also releases a PV whose claim was bound to another PV. That claim exists, but does not need this one.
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

/** Whether another PV of the volume needs it. One that is only held as a twin, or Released for deletion, does not. */
function needsVolume(other: ClaimedVolume): boolean {
  const { pv } = other;
  if (isRetained(pv)) return true;
  return !isHeldAsTwin(pv) && (pv.status?.phase !== 'Released' || whyClaimNeedsVolume(other) !== undefined);
}

/**
 * Returns why `others`, the other PVs that name the volume, keep it from being deleted. With `ignoreRemoved`, only the
 * PVs that still exist count.
 */
export function whyTwinsNeedVolume(
  pv: PersistentVolume,
  others: ClaimedVolume[],
  ignoreRemoved = false,
): ReasonToKeep | undefined {
  const users = others.filter(needsVolume).map((other) => other.pv);
  if (users.length > 0) {
    const names = listNames(users.map(({ metadata }) => metadata.name));
    // A held PV is left out, since it cannot be removed without Stowage seeing it.
    const awaited = users.filter((user) => !isHeld(user)).map(({ metadata }) => metadata.name);
    return {
      holdFor: 'twin',
      reason: `the PV ${names} names the same volume, and its reclaim policy now decides`,
      awaited,
    };
  }
  if (ignoreRemoved || !isMarkedToKeep(pv) || !keepMarksApply([pv, ...others.map((other) => other.pv)]))
    return undefined;
  return {
    holdFor: 'twin',
    reason: `another PV named the same volume and may have been removed to keep it, or a user set ${KEEP_VOLUME}`,
  };
}
