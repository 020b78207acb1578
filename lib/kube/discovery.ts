import type { Kube } from './client.ts';
import { ignoreNotFound } from './errors.ts';
import { attributesClasses, type Resource, resource, resourcePath } from './resources.ts';

interface ApiGroup {
  versions: { groupVersion: string }[];
}

interface ApiResources {
  resources: { name: string; kind: string; namespaced: boolean; verbs: string[] }[];
}

/** Splits a name such as `deployments.apps`. The core group is empty. */
export function splitResourceName(name: string): { plural: string; group: string } {
  const [plural = '', ...group] = name.split('.');
  return { plural, group: group.join('.') };
}

/** Where the cluster serves a namespaced, listable kind such as `deployments.apps`, if it does. */
export async function discover(kube: Kube, name: string): Promise<Resource | undefined> {
  const read = <T>(path: string): Promise<T | undefined> =>
    kube.request<T>({ method: 'GET', path }).catch(ignoreNotFound);
  const { plural, group } = splitResourceName(name);
  const versions = group ? (await read<ApiGroup>(`/apis/${group}`))?.versions : [{ groupVersion: 'v1' }];
  for (const { groupVersion } of versions ?? []) {
    const served = await read<ApiResources>(`/${group ? 'apis' : 'api'}/${groupVersion}`);
    const found = served?.resources.find((each) => each.name === plural);
    if (found?.namespaced && found.verbs.includes('list')) return resource(groupVersion, found.kind, plural);
  }
  return undefined;
}

/** Webhooks' matchConditions are stable from here. */
export const OLDEST_MINOR = 30;

/** Of a version such as `v1.33.4-eks-113cf36`. */
export const minorOf = (version: string): number => Number(/v1\.(\d+)/.exec(version)?.[1]);

export async function readVersion(kube: Kube): Promise<string> {
  return (await kube.request<{ gitVersion: string }>({ method: 'GET', path: '/version' })).gitVersion;
}

export const whyUnsupported = (version: string): string | undefined =>
  minorOf(version) < OLDEST_MINOR
    ? `Kubernetes ${version} is too old: Stowage needs 1.${OLDEST_MINOR} or later, for its webhooks' match conditions`
    : undefined;

/** The `apiVersion` in which the cluster serves VolumeAttributesClasses, if it does. */
export async function readAttributesClassVersion(kube: Kube): Promise<string | undefined> {
  const path = `${resourcePath(attributesClasses)}?limit=1`;
  return (await kube.request<{ apiVersion: string }>({ method: 'GET', path }).catch(ignoreNotFound))?.apiVersion;
}
