import type { Kube } from '../../lib/kube/client.ts';
import { discover } from '../../lib/kube/discovery.ts';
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
  const lists = new Map(
    await Promise.all(quota.resources.map(async (name) => [name, await listIn(kube, quota, name)] as const)),
  );
  const classes = new Map([...remembered, ...(quota.parameters.length > 0 ? await readClasses(kube) : [])]);
  const problems = new Set([
    ...quota.unknownNames.map((name) => `${name} is not a name that Stowage counts`),
    ...[...quota.hard.keys()]
      .filter((name) => !lists.get(consumerOf(name) ?? ''))
      .map((name) => `${name} names no namespaced kind that the cluster serves`),
  ]);
  const objects = [...lists].flatMap(([resource, list = []]) =>
    list.map((object): Listed => {
      const { namespace = '', name, uid, resourceVersion } = object.metadata;
      const priced = measure(quota, resource, object, { classes, now });
      for (const problem of priced?.problems ?? []) problems.add(problem);
      return { resource, namespace, name, uid, resourceVersion, usage: priced?.usage };
    }),
  );
  const used = classesInUse(quota, (lists.get(CLAIMS) ?? []) as Claim[], classes);
  return { objects, classes: used, problems: [...problems] };
}
