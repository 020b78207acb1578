import type { Claim, KubeObject } from '../../../lib/kube/objects.ts';
import { Memo } from '../../../lib/runtime/memo.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { trimObject } from '../admission/trim.ts';
import { type ClassVersion, versionsAmong, versionsToRemember, withHistory } from '../evaluators/classes.ts';
import { NO_VOLUMES, readStoredVolumes } from '../evaluators/volumes.ts';
import type { ResolvedQuota } from '../lookup.ts';
import { CLAIMS, type ResourceName } from '../names.ts';
import { type MeasureInputs, measure } from '../quota.ts';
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

/** Measures a recount's objects, and collects the class versions that they are charged by. */
class Meter {
  readonly undercounts = new Map<string, string[]>();
  readonly usedVersions = new Set<ClassVersion>();
  readonly #quota: ResolvedQuota;
  /** Most objects cost the same as many others, and then share one list. */
  readonly #usages = new Memo();

  constructor(quota: ResolvedQuota) {
    this.#quota = quota;
  }

  measure(resource: ResourceName, object: KubeObject, inputs: MeasureInputs): ListedObject {
    const { namespace = '', name, uid, resourceVersion } = object.metadata;
    const {
      usage: whole = EMPTY,
      undercounts = [],
      versions = [],
    } = measure(this.#quota, resource, object, inputs) ?? {};
    if (undercounts.length > 0)
      this.undercounts.set(namespace, [...new Set([...(this.undercounts.get(namespace) ?? []), ...undercounts])]);
    for (const version of versions) this.usedVersions.add(version);
    const usage = mask(this.#quota.hard, whole);
    const shared = this.#usages.get(String([...usage]), () => usage);
    return { resource, namespace, name, uid, resourceVersion, usage: shared };
  }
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
  const meter = new Meter(quota);
  const namespaces = quota.namespaces.filter((namespace) => !carried.has(namespace));
  const { items, unlisted, problems } = await listKinds<ListedObject | Claim>(reader, quota, {
    namespaces,
    needed,
    // Under a budget, a claim can be measured only once its PV has been read.
    project: (resource, object) =>
      resource === CLAIMS && quota.parameters.length > 0
        ? (trimObject(resource, object) as Claim)
        : meter.measure(resource, object, { classes, volumes: NO_VOLUMES, now }),
  });
  const unmeasured = items.filter((item) => 'metadata' in item);
  const [{ volumes, problems: volumeProblems, usedCachedPvs }, placeholders] = await Promise.all([
    readStoredVolumes(reader, unmeasured),
    listTrash(reader.kube, quota, namespaces),
  ]);
  const objects = items.map((item) =>
    'metadata' in item ? meter.measure(CLAIMS, item, { classes, volumes, now }) : item,
  );

  const undercounts = new Map([
    ...meter.undercounts,
    ...[...carried].map(([name, usage]) => [name, usage.undercounts] as const),
  ]);
  const unknown = quota.unknownNames.map((name) => `${name} is not a name that Stowage counts`);
  // A claim in a carried namespace may be charged by any version that the last recount kept.
  const stillUsed = carried.size > 0 ? versionsAmong(classes, remembered) : [];
  return {
    objects: [...objects, ...placeholders],
    classVersions: versionsToRemember(classes, new Set([...meter.usedVersions, ...stillUsed])),
    unlisted,
    problems: [...new Set([...unknown, ...problems, ...volumeProblems, ...[...undercounts.values()].flat()])],
    undercounts,
    usedCachedPvs,
  };
}
