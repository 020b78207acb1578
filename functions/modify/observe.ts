import { resizerOf } from '../../lib/backends/ownership.ts';
import type { DriverSettings } from '../../lib/config/driver.ts';
import { claimsNamedBy } from '../../lib/kube/claims.ts';
import type { Claim, PersistentVolume, Pod, VolumeAttributesClass } from '../../lib/kube/objects.ts';
import { attributesClasses, persistentVolumes, pods } from '../../lib/kube/resources.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { wantsExpansion } from './expansion.ts';
import { classesToRead, wantsModification } from './modification.ts';
import type { ResizeState } from './state.ts';

/** A PV, and the configured driver that changes its volume. */
export interface ManagedVolume {
  pv: PersistentVolume;
  driver: string;
  settings: DriverSettings;
  /** Absent once the claim has been deleted. */
  claim?: Claim;
}

/** All that the decisions read from the cluster. */
export interface Observed extends ManagedVolume {
  claim: Claim;
  /** Those of `classesToRead` that exist. */
  classes: VolumeAttributesClass[];
  /** The pods that use the claim. They are looked up only once the driver has refused it as in use. */
  podNames: string[];
}

export function claimsInUseBy(pod: Pod): string[] {
  const ended = pod.status?.phase === 'Succeeded' || pod.status?.phase === 'Failed';
  return ended ? [] : claimsNamedBy(pod).map(({ name }) => name);
}

const claimUserOf = (pod: Pod): { name: string; claims: string[] } => ({
  name: pod.metadata.name,
  claims: claimsInUseBy(pod),
});

export const wantsChange = (claim: Claim): boolean => wantsModification(claim) || wantsExpansion(claim);

/** Returns undefined unless the PV belongs to a configured driver. */
export function managedVolumeOf({ settings: { drivers } }: Scope, pv: PersistentVolume): ManagedVolume | undefined {
  const driver = resizerOf(pv, drivers);
  const settings = driver && drivers.get(driver);
  return settings ? { pv, driver, settings } : undefined;
}

/** Returns undefined unless the PV is bound to that claim and belongs to a configured driver. */
export async function readVolume(
  scope: Scope,
  name = '',
  claimUid = scope.request.uid,
): Promise<ManagedVolume | undefined> {
  const pv = await scope.kube.get(persistentVolumes, { name });
  return pv?.spec.claimRef?.uid === claimUid ? managedVolumeOf(scope, pv) : undefined;
}

/**
 * Returns undefined if the claim asks for no change, or its driver is not configured. `volume`, if it was read after
 * the claim, saves reading the PV again.
 */
export async function observe(
  scope: Scope,
  state: ResizeState,
  claim: Claim,
  volume?: ManagedVolume,
): Promise<Observed | undefined> {
  const { kube, request } = scope;
  if (!wantsChange(claim)) return undefined;
  const [managed, classes, users] = await Promise.all([
    volume ?? readVolume(scope, claim.spec.volumeName),
    Promise.all(classesToRead(claim).map((name) => kube.getShared(attributesClasses, { name }))),
    state.expand?.heldBy === 'pods' ? kube.listAs(pods, { namespace: request.namespace }, claimUserOf) : [],
  ]);
  const podNames = users.filter((pod) => pod.claims.includes(request.name)).map(({ name }) => name);
  return managed && { ...managed, claim, classes: classes.filter((found) => found !== undefined), podNames };
}
