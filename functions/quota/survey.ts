import type { Kube } from '../../lib/kube/client.ts';
import { discover } from '../../lib/kube/discovery.ts';
import { KubeError } from '../../lib/kube/errors.ts';
import type { Claim, KubeObject } from '../../lib/kube/objects.ts';
import { claims, pods, type Resource } from '../../lib/kube/resources.ts';
import type { Resolved } from './lookup.ts';
import { CLAIMS, consumerOf, PODS, type ResourceName } from './names.ts';
import { type Classes, classChains, readClasses, spellingsOf } from './parameters.ts';
import { measure } from './quota.ts';
import type { Listed } from './tally.ts';
import { isMeasured } from './usage.ts';

export interface Survey {
  objects: Listed[];
  /** The limited parameters of the classes in use. */
  classes: Classes;
  /** The names whose objects could not be listed. */
  unlisted: string[];
  /** What could not be counted, and why. */
  problems: string[];
}

const WELL_KNOWN = new Map<ResourceName, Resource>([
  [CLAIMS, claims],
  [PODS, pods],
]);
/** Beyond this many namespaces, one list of the whole cluster is cheaper than a list of each. */
const MOST_NAMESPACE_LISTS = 20;

async function listIn(kube: Kube, quota: Resolved, name: ResourceName): Promise<KubeObject[] | undefined> {
  const resource = WELL_KNOWN.get(name) ?? (await discover(kube, name));
  if (!resource) return undefined;
  const metadataOnly = !isMeasured(name);
  const covered = new Set(quota.namespaces);
  const scopes = covered.size > MOST_NAMESPACE_LISTS ? [undefined] : quota.namespaces;
  const lists = await Promise.all(scopes.map((namespace) => kube.list(resource, { namespace, metadataOnly })));
  return lists.flat().filter(({ metadata }) => covered.has(metadata.namespace ?? ''));
}

function classesInUse(quota: Resolved, allClaims: Claim[], classes: Classes): Classes {
  const names = new Set(quota.parameters.length > 0 ? allClaims.flatMap(classChains).flat() : []);
  const limited = (parameters: Record<string, string>): Record<string, string> =>
    Object.fromEntries(quota.parameters.flatMap((key) => spellingsOf(key, parameters)));
  return new Map([...classes].flatMap(([name, parameters]) => (names.has(name) ? [[name, limited(parameters)]] : [])));
}

/** Lists, live, all that a quota counts. A class that has been deleted keeps its `remembered` parameters. */
export async function survey(kube: Kube, quota: Resolved, remembered: Classes, now: number): Promise<Survey> {
  const problems = new Set(quota.unknownNames.map((name) => `${name} is not a name that Stowage counts`));
  const lists = new Map<ResourceName, KubeObject[]>();
  const unlisted: string[] = [];
  const read = async (resource: ResourceName): Promise<void> => {
    const names = [...quota.hard.keys()].filter((name) => consumerOf(name) === resource);
    try {
      const list = await listIn(kube, quota, resource);
      if (list) lists.set(resource, list);
      else problems.add(`${names} names no namespaced kind that the cluster serves`);
    } catch (error) {
      // One kind that Stowage may not list, or whose API is down, must not close the quota to the others.
      if (WELL_KNOWN.has(resource) || !(error instanceof KubeError && [403, 503].includes(error.code))) throw error;
      unlisted.push(...names);
      problems.add(`${names} cannot be counted: ${error.message}`);
    }
  };
  await Promise.all(quota.resources.map(read));
  const classes = new Map([...remembered, ...(quota.parameters.length > 0 ? await readClasses(kube) : [])]);
  const objects = [...lists].flatMap(([resource, list]) =>
    list.map((object): Listed => {
      const { namespace = '', name, uid, resourceVersion } = object.metadata;
      const priced = measure(quota, resource, object, { classes, now });
      for (const problem of priced?.problems ?? []) problems.add(problem);
      return { resource, namespace, name, uid, resourceVersion, usage: priced?.usage };
    }),
  );
  const used = classesInUse(quota, (lists.get(CLAIMS) ?? []) as Claim[], classes);
  return { objects, classes: used, unlisted, problems: [...problems] };
}
