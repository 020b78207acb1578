import { IN_TREE_EBS } from '../../../lib/backends/migration.ts';
import { EBS_DRIVER } from '../../../lib/config/driver.ts';
import { requestedProvisioner } from '../../../lib/kube/claims.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { admittedClassesOf, createdAt, mayBeNewerThan } from '../admitted-classes.ts';
import { type Classes, type ClassVersion, versionsDuring } from './classes.ts';

/** Whether this is the version by which the claim was charged when it asked for the class. */
function wasAskedFor(claim: Claim, version: ClassVersion, classes: Classes): boolean {
  if (versionsDuring(classes, version.label, createdAt(claim))[0] !== version) return false;
  if (!claim.spec.volumeName) return version.since <= createdAt(claim);
  // Nothing tells when a bound claim asked for a class, but one that found none is Pending.
  return claim.status?.modifyVolumeStatus?.status !== 'Pending' || classes.live.get(version.label) !== version;
}

/** No provisioner acts on a claim until Kubernetes names it there, and the webhook reviews that write. */
export const awaitsProvisioner = (claim: Claim): boolean => !claim.spec.volumeName && !requestedProvisioner(claim);

export const isServed = ({ driver }: Pick<ClassVersion, 'driver'>, { servedDrivers }: Classes): boolean =>
  servedDrivers.includes(driver === IN_TREE_EBS ? EBS_DRIVER : driver);

/**
 * Whether the webhook will be asked before this version of a class is sent for a stored claim. Until then the version
 * costs nothing, so that of several claims which wait for it, those that fit can go on. Stowage asks before its call.
 * A sidecar asks nobody, so nothing is withheld from one that has the claim.
 */
export function isWithheld(claim: Claim, version: ClassVersion, classes: Classes): boolean {
  if (!claim.metadata.resourceVersion || !(isServed(version, classes) || awaitsProvisioner(claim))) return false;
  if (!mayBeNewerThan(claim, version.since) || admittedClassesOf(claim).includes(version.uid)) return false;
  return !wasAskedFor(claim, version, classes);
}

/** Whether a version came and went before a sidecar had the claim. Once it is forgotten, it cannot be charged later. */
export const hasPassedBy = (claim: Claim, version: ClassVersion, classes: Classes): boolean =>
  classes.live.get(version.label) !== version && !isServed(version, classes) && isWithheld(claim, version, classes);
