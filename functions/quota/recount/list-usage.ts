import type { Claim, KubeObject } from '../../../lib/kube/objects.ts';
import { Memo } from '../../../lib/runtime/memo.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { trimObject } from '../admission/trim.ts';
import { type ClassVersion, versionsAmong, versionsToRemember, withHistory } from '../evaluators/classes.ts';
import { NO_VOLUMES, readStoredVolumes } from '../evaluators/volumes.ts';
import type { ResolvedQuota } from '../lookup.ts';
import { CLAIMS, type ResourceName } from '../names.ts';
import { measure } from '../quota.ts';
import { EMPTY, mask } from '../resource-list.ts';
import type { NamespaceUsage } from '../store/breakdown.ts';
import type { ListedObject } from './calculate-usage.ts';
import { listKinds } from './list-kinds.ts';
import { listTrash } from './list-trash.ts';

export interface UsageListing {
  objects: ListedObject[];
  /** What the next recount must know of the classes, should they be replaced or deleted by then. */
  classVersions: ClassVersion[];
  /** The names whose objects could not be listed. */
  unlisted: string[];
  /** What could not be counted, and why. It includes the undercounts. */
  problems: string[];
  /** By namespace, why the usage of some object may be too low. */
  undercounts: ReadonlyMap<string, string[]>;
  /** Some PVs came from a cache, so an edit to one may not be counted yet. */
  usedCachedPvs: boolean;
}

interface ListingOptions {
  remembered: readonly ClassVersion[] | undefined;
  /** The namespaces that are not to be listed. */
  carried: ReadonlyMap<string, NamespaceUsage>;
  now: number;
  needed?: ResourceName[];
}

/**
 * Lists, live, all that a quota counts outside the carried namespaces. The order matters:
 * - The classes were read before the claims, so the list has every claim that was provisioned from a class that is gone.
 * - The PVs are read after the claims, so no PV's recorded parameters are older than its claim's status.
 * - The trash is listed after the claims. A placeholder is made before its claim goes, so one list has the volume.
 */
export async function listUsage(reader: Cluster, quota: ResolvedQuota, options: ListingOptions): Promise<UsageListing> {
  const { remembered = [], carried, now, needed } = options;
  const classes = withHistory(quota.classes, remembered, quota.servedDrivers);
  const undercounts = new Map<string, string[]>();
  const usedVersions = new Set<ClassVersion>();
  // Most objects cost the same as many others, and then share one list.
  const usages = new Memo();
  const toListed = (resource: ResourceName, object: KubeObject, volumes = NO_VOLUMES): ListedObject => {
    const { namespace = '', name, uid, resourceVersion } = object.metadata;
    const measured = measure(quota, resource, object, { classes, volumes, now });
    if (measured?.undercounts.length)
      undercounts.set(namespace, [...new Set([...(undercounts.get(namespace) ?? []), ...measured.undercounts])]);
    for (const version of measured?.versions ?? []) usedVersions.add(version);
    const usage = mask(quota.hard, measured?.usage ?? EMPTY);
    return { resource, namespace, name, uid, resourceVersion, usage: usages.get(String([...usage]), () => usage) };
  };

  const namespaces = quota.namespaces.filter((namespace) => !carried.has(namespace));
  const { items, unlisted, problems } = await listKinds<ListedObject | Claim>(reader, quota, {
    namespaces,
    needed,
    // Under a budget, a claim can be measured only once its PV has been read.
    project: (resource, object) =>
      resource === CLAIMS && quota.parameters.length > 0
        ? (trimObject(resource, object) as Claim)
        : toListed(resource, object),
  });
  const unmeasured = items.filter((item) => 'metadata' in item);
  const [{ volumes, usedCachedPvs }, placeholders] = await Promise.all([
    readStoredVolumes(reader, unmeasured),
    listTrash(reader.kube, quota, namespaces),
  ]);
  const objects = items.map((item) => ('metadata' in item ? toListed(CLAIMS, item, volumes) : item));

  for (const [namespace, usage] of carried) undercounts.set(namespace, usage.undercounts);
  const unknown = quota.unknownNames.map((name) => `${name} is not a name that Stowage counts`);
  // A claim in a carried namespace may be charged by any version that the last recount kept.
  const stillUsed = carried.size > 0 ? versionsAmong(classes, remembered) : [];
  return {
    objects: [...objects, ...placeholders],
    classVersions: versionsToRemember(classes, new Set([...usedVersions, ...stillUsed])),
    unlisted,
    problems: [...new Set([...unknown, ...problems, ...[...undercounts.values()].flat()])],
    undercounts,
    usedCachedPvs,
  };
}
