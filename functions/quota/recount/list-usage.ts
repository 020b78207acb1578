import type { Claim, KubeObject } from '../../../lib/kube/objects.ts';
import { Memo } from '../../../lib/runtime/memo.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { trimObject } from '../admission/trim.ts';
import type { ClassVersion } from '../evaluators/classes.ts';
import { versionsAmong, versionsToRemember, withHistory } from '../evaluators/classes.ts';
import { NO_VOLUMES, readStoredVolumes } from '../evaluators/volumes.ts';
import type { ResolvedQuota } from '../lookup.ts';
import type { ResourceName } from '../names.ts';
import { CLAIMS } from '../names.ts';
import type { MeasureInputs } from '../quota.ts';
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
  /** What could not be counted, and why. It includes the doubts. */
  problems: string[];
  /** By namespace, why the usage of some object may be too low. */
  doubts: ReadonlyMap<string, string[]>;
  /** Some PVs were not read anew, so an edit to one may not be counted yet. */
  provisional: boolean;
}

export interface ListingOptions {
  remembered: readonly ClassVersion[] | undefined;
  /** The namespaces that are not to be listed. */
  carried: ReadonlyMap<string, NamespaceUsage>;
  now: number;
  /** How long to wait for the list of a kind. */
  patience(resource: ResourceName): number;
}

/** Measures a recount's objects, and collects what the measurements rest on. */
class Meter {
  readonly doubts = new Map<string, string[]>();
  readonly usedVersions = new Set<ClassVersion>();
  readonly #quota: ResolvedQuota;
  /** Most objects cost the same as many others, and then share one list. */
  readonly #usages = new Memo();

  constructor(quota: ResolvedQuota) {
    this.#quota = quota;
  }

  measure(resource: ResourceName, object: KubeObject, inputs: MeasureInputs): ListedObject {
    const { namespace = '', name, uid, resourceVersion } = object.metadata;
    const { usage: whole = EMPTY, doubts = [], versions = [] } = measure(this.#quota, resource, object, inputs) ?? {};
    if (doubts.length > 0) this.doubts.set(namespace, [...new Set([...(this.doubts.get(namespace) ?? []), ...doubts])]);
    for (const version of versions) this.usedVersions.add(version);
    const usage = mask(this.#quota.hard, whole);
    return {
      resource,
      namespace,
      name,
      uid,
      resourceVersion,
      usage: this.#usages.get(String([...usage]), () => usage),
    };
  }
}

/**
 * Lists, live, all that a quota counts outside the carried namespaces. The classes were read before the claims, so every
 * claim that a version which is gone has served is in the list. The PVs are read after them, so no record is older than
 * its claim's status. So is the trash: a placeholder is made before its claim goes, so one list or the other has the volume.
 */
export async function listUsage(reader: Cluster, quota: ResolvedQuota, options: ListingOptions): Promise<UsageListing> {
  const { remembered = [], carried, now, patience } = options;
  const classes = withHistory(quota.classes, remembered, quota.servedDrivers);
  const meter = new Meter(quota);
  const namespaces = quota.namespaces.filter((namespace) => !carried.has(namespace));
  const { items, unlisted, problems } = await listKinds<ListedObject | Claim>(reader, quota, {
    namespaces,
    patience,
    // Under a budget, a claim can be measured only once its PV has been read.
    project: (resource, object) =>
      resource === CLAIMS && quota.parameters.length > 0
        ? (trimObject(resource, object) as Claim)
        : meter.measure(resource, object, { classes, volumes: NO_VOLUMES, now }),
  });
  const unmeasured = items.filter((item) => 'metadata' in item);
  const [{ volumes, problems: volumeProblems, remembered: provisional }, placeholders] = await Promise.all([
    readStoredVolumes(reader, unmeasured),
    listTrash(reader.kube, quota, namespaces),
  ]);
  const objects = items.map((item) =>
    'metadata' in item ? meter.measure(CLAIMS, item, { classes, volumes, now }) : item,
  );

  const doubts = new Map([...meter.doubts, ...[...carried].map(([name, usage]) => [name, usage.doubts] as const)]);
  const unknown = quota.unknownNames.map((name) => `${name} is not a name that Stowage counts`);
  // A claim in a carried namespace may rest on any version that the last recount kept.
  const stillUsed = carried.size > 0 ? versionsAmong(classes, remembered) : [];
  return {
    objects: [...objects, ...placeholders],
    classVersions: versionsToRemember(classes, new Set([...meter.usedVersions, ...stillUsed])),
    unlisted,
    problems: [...new Set([...unknown, ...problems, ...volumeProblems, ...[...doubts.values()].flat()])],
    doubts,
    provisional,
  };
}
