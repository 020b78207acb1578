import { PROVISIONED_BY, PROVISIONER_IDENTITY } from '../backends/ownership.ts';
import type { Kube } from '../kube/client.ts';
import type { Claim, PersistentVolume } from '../kube/objects.ts';
import { claims, persistentVolumes } from '../kube/resources.ts';
import { listNames } from '../list-names.ts';
import { LookUp } from '../runtime/look-up.ts';
import type { Cluster } from '../runtime/ports.ts';
import { findView, type Index, type View } from '../runtime/view.ts';
import { volumeKeyOf, volumeKeysNeededBy } from '../volumes/identity.ts';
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
