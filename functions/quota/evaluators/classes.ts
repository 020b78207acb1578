import { IN_TREE_EBS } from '../../../lib/backends/migration.ts';
import { EBS_DRIVER } from '../../../lib/config/driver.ts';
import { requestedProvisioner } from '../../../lib/kube/claims.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { attributesClasses, storageClasses } from '../../../lib/kube/resources.ts';
import { valuesOf } from '../../../lib/volumes/parameters.ts';
import { admittedClassesOf, type Class, createdAt, mayBeNewerThan } from '../admitted-classes.ts';

/** A class's parameters never change, but it can be replaced by another version: a class of the same name. */
export interface ClassVersion {
  /** Such as `StorageClass "gp3"`. */
  label: string;
  uid: string;
  driver: string;
  parameters: Record<string, string>;
  /** When it was created and when its successor was, by the API server's clock, which counts whole seconds. */
  since: number;
  until?: number;
}

export interface Classes {
  /** By label. */
  live: ReadonlyMap<string, ClassVersion>;
  /** The versions that have been replaced or deleted since a recount saw them. */
  former: readonly ClassVersion[];
  /** The drivers whose volumes only Stowage makes and changes. */
  servedDrivers: readonly string[];
}

/** Bounds the counter's size in a cluster that has a class for each tenant. */
const MAX_UNUSED_KEPT = 100;

export const classLabel = (kind: string, name: string): string => `${kind} "${name}"`;

export async function readClasses(kube: Kube): Promise<ClassVersion[]> {
  const lists = [storageClasses, attributesClasses].map(async (resource) =>
    (await kube.list<Class>(resource)).map((each) => ({
      label: classLabel(resource.kind, each.metadata.name),
      uid: each.metadata.uid,
      driver: each.provisioner ?? each.driverName ?? '',
      parameters: each.parameters ?? {},
      since: createdAt(each),
    })),
  );
  return (await Promise.all(lists)).flat();
}

/** Joins the live classes with the versions that the last recount stored. */
export function withHistory(
  listed: readonly ClassVersion[],
  remembered: readonly ClassVersion[] = [],
  servedDrivers: readonly string[] = [],
): Classes {
  const live = new Map(listed.map((version) => [version.label, version]));
  const former = remembered
    .filter(({ label, uid }) => live.get(label)?.uid !== uid)
    .map((version) => ({ ...version, until: version.until ?? live.get(version.label)?.since }));
  return { live, former, servedDrivers };
}

/** The known versions of a class that were in force at some time from `from` to `to`, oldest first. */
export function versionsDuring({ live, former }: Classes, label: string, from: number, to = Infinity): ClassVersion[] {
  return [...former.filter((version) => version.label === label), live.get(label)]
    .filter((version) => version !== undefined)
    .filter(({ since, until = Infinity }) => since <= to && until >= from)
    .toSorted((a, b) => a.since - b.since);
}

/** Those of the known versions that are among `remembered`. */
export function versionsAmong({ live, former }: Classes, remembered: readonly ClassVersion[]): ClassVersion[] {
  const uids = new Set(remembered.map(({ uid }) => uid));
  return [...former, ...live.values().filter(({ uid }) => uids.has(uid))];
}

/** The versions that some claim is charged by, and the newest others, which a claim may use before the next recount. */
export function versionsToRemember({ live }: Classes, used: ReadonlySet<ClassVersion>): ClassVersion[] {
  const unused = [...live.values()].filter((version) => !used.has(version)).toSorted((a, b) => b.since - a.since);
  return [...used, ...unused.slice(0, MAX_UNUSED_KEPT)].map((version) => ({
    ...version,
    parameters: Object.fromEntries(valuesOf(version.driver, version.parameters)),
  }));
}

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
 * Whether this version of a class must still pass admission before a stored claim's volume gets it. Until then it costs
 * the claim nothing, so that of several claims which wait for it, those that fit can go on. Stowage asks before its
 * driver call. A sidecar does not, so this is false once a claim names a sidecar as its provisioner.
 */
export function needsReview(claim: Claim, version: ClassVersion, classes: Classes): boolean {
  if (!claim.metadata.resourceVersion || !(isServed(version, classes) || awaitsProvisioner(claim))) return false;
  if (!mayBeNewerThan(claim, version.since) || admittedClassesOf(claim).includes(version.uid)) return false;
  return !wasAskedFor(claim, version, classes);
}

/** Whether a version was replaced before a sidecar had the claim. It need not be remembered, and must not be charged later. */
export const wasNeverSent = (claim: Claim, version: ClassVersion, classes: Classes): boolean =>
  classes.live.get(version.label) !== version && !isServed(version, classes) && needsReview(claim, version, classes);
