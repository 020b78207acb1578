import type { Kube } from './client.ts';
import { ignoreNotFound } from './errors.ts';
import { type Resource, resource } from './resources.ts';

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
