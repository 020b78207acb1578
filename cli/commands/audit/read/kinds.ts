import { mapConcurrently } from '../../../../lib/concurrently.ts';
import { errorMessage } from '../../../../lib/errors.ts';
import type { Kube } from '../../../../lib/kube/client.ts';
import { ignoreNotFound } from '../../../../lib/kube/errors.ts';
import type { Resource } from '../../../../lib/kube/resources.ts';
import { resource } from '../../../../lib/kube/resources.ts';
import type { UnreadKind } from '../inventory.ts';

interface ApiGroup {
  name: string;
  /** The preferred one comes first. */
  versions: { groupVersion: string }[];
}

interface ApiResources {
  resources: { name: string; kind: string; namespaced: boolean; verbs: string[] | null }[] | null;
}

/** Kubernetes' own groups. The audit reads their workloads by name, and the rest use no claim. */
const BUILT_IN =
  /^([a-z]+|(admissionregistration|apiextensions|apiregistration|authentication|(rbac\.)?authorization|certificates|coordination|discovery|events|(flowcontrol|internal)\.apiserver|networking|node|resource|scheduling|storage|storagemigration)\.k8s\.io)$/;

/**
 * API groups whose objects report on claims or copy them, but never use them. They are not read, since a broken metrics
 * API is common and would cause checks to be skipped.
 */
const RECORDS =
  /(^|\.)(metrics\.k8s\.io|(group)?snapshot\.storage\.k8s\.io|stowage\.dev|wgpolicyk8s\.io|openreports\.io|reports\.kyverno\.io)$/;

const CONCURRENT_GROUPS = 16;

/** Every kind that an extension serves and that may use a claim, each in one version. */
export async function discoverCustomKinds(
  kube: Kube,
  timeout: number,
): Promise<{ kinds: Resource[]; unread: UnreadKind[] }> {
  const unread: UnreadKind[] = [];
  const kindsIn = async (groupVersion: string): Promise<Resource[]> => {
    const served = await kube
      .request<ApiResources>({ method: 'GET', path: `/apis/${groupVersion}`, deadline: Date.now() + timeout })
      .catch(ignoreNotFound)
      .catch((error: unknown) => void unread.push({ name: `the API ${groupVersion}`, cause: errorMessage(error) }));
    return (served?.resources ?? [])
      .filter(({ name, kind, verbs }) => verbs?.includes('list') && !name.includes('/') && !kind.endsWith('Secret'))
      .map(({ name, kind, namespaced }) => resource(groupVersion, kind, name, { namespaced }));
  };

  const { groups } = await kube.request<{ groups: ApiGroup[] }>({ method: 'GET', path: '/apis' });
  const custom = groups.filter(({ name }) => !BUILT_IN.test(name) && !RECORDS.test(name));
  const kinds = await mapConcurrently(custom, CONCURRENT_GROUPS, async ({ versions }) => {
    const all = (await Promise.all(versions.map(({ groupVersion }) => kindsIn(groupVersion)))).flat();
    return [...new Map(all.toReversed().map((kind) => [kind.plural, kind])).values()];
  });
  return { kinds: kinds.flat(), unread };
}
