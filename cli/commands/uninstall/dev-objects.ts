import { CUSTOM_RESOURCES } from '../../../functions/index.ts';
import { MINUTE } from '../../../lib/clock.ts';
import { DIRECTORY_DRIVER } from '../../../lib/config/driver.ts';
import { SYSTEM_NAMESPACE } from '../../../lib/config/schema.ts';
import { errorMessage } from '../../../lib/errors.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import {
  clusterRoles,
  configMaps,
  definitions,
  namespaces,
  qualifiedName,
  type Resource,
  resource,
  storageClasses,
} from '../../../lib/kube/resources.ts';
import { MARK_LEASE } from '../../../lib/ledger/mark.ts';
import { listNames } from '../../../lib/list-names.ts';
import { until } from '../../../lib/until.ts';
import {
  DEPLOYMENT_CONFIG_MAP,
  DEV_CLASS,
  DEV_VIEW_ROLE,
  findInstallation,
  madeByDev,
} from '../../target/ownership.ts';
import { type Found, nameOf } from './plan.ts';

/** What `stowage dev` created in a cluster, apart from its webhooks. */
export interface DevObjects {
  /** In the order of their removal. The ConfigMap comes late, since a second run needs it. */
  removable: Found[];
  /** Says why each of the others stays. */
  kept: string[];
}

interface Candidate {
  resource: Resource;
  name: { name: string };
  /** Names the users' objects that would be deleted with it. */
  contents?(): Promise<string[]>;
}

/** What dev's namespace may hold and still be deleted. Kubernetes puts the first two in every namespace. */
const NOT_THE_USERS = new Set([
  'ServiceAccount/default',
  'ConfigMap/kube-root-ca.crt',
  `ConfigMap/${DEPLOYMENT_CONFIG_MAP.name}`,
  `Lease/${MARK_LEASE.name}`,
]);

async function namespacedKinds(kube: Kube): Promise<Resource[]> {
  type Served = { resources: { name: string; kind: string; namespaced: boolean; verbs: string[] }[] };
  const { groups } = await kube.request<{ groups: { preferredVersion: { groupVersion: string } }[] }>({
    method: 'GET',
    path: '/apis',
  });
  const kinds = ['v1', ...groups.map((group) => group.preferredVersion.groupVersion)].map(async (version) => {
    const { resources } = await kube.request<Served>({
      method: 'GET',
      path: `/${version === 'v1' ? 'api' : 'apis'}/${version}`,
    });
    return resources
      .filter(
        ({ namespaced, verbs, kind }) =>
          namespaced && verbs.includes('list') && verbs.includes('delete') && kind !== 'Event',
      )
      .map(({ kind, name }) => resource(version, kind, name, { optional: true }));
  });
  return (await Promise.all(kinds)).flat();
}

async function namesOf(kube: Kube, kind: Resource, namespace?: string): Promise<string[]> {
  const objects = await kube.list(kind, { namespace, metadataOnly: true });
  return objects.map(({ metadata }) => `${kind.kind}/${metadata.name}`);
}

async function namespaceContents(kube: Kube): Promise<string[]> {
  const names = await Promise.all((await namespacedKinds(kube)).map((kind) => namesOf(kube, kind, SYSTEM_NAMESPACE)));
  return names.flat().filter((name) => !NOT_THE_USERS.has(name));
}

/** The objects that the chart would use too, and so stay if it is installed. */
function sharedCandidates(kube: Kube): Candidate[] {
  return [
    ...CUSTOM_RESOURCES.map(({ resource: kind, derived }) => ({
      resource: definitions,
      name: { name: qualifiedName(kind) },
      contents: derived ? undefined : () => namesOf(kube, kind),
    })),
    { resource: clusterRoles, name: { name: DEV_VIEW_ROLE } },
    { resource: configMaps, name: DEPLOYMENT_CONFIG_MAP },
    { resource: namespaces, name: { name: SYSTEM_NAMESPACE }, contents: () => namespaceContents(kube) },
  ];
}

async function reasonToKeep({ contents }: Candidate): Promise<string | undefined> {
  try {
    const names = (await contents?.()) ?? [];
    return names.length > 0 ? `that would also delete ${listNames(names)}` : undefined;
  } catch (error) {
    return `what it holds could not be listed (${errorMessage(error)})`;
  }
}

export async function findDevObjects(kube: Kube): Promise<DevObjects> {
  const found: DevObjects = { removable: [], kept: [] };
  const storageClass = await kube.get(storageClasses, { name: DEV_CLASS });
  if (storageClass?.provisioner === DIRECTORY_DRIVER && madeByDev(storageClass)) {
    found.removable.push({ resource: storageClasses, object: storageClass });
  }
  if ((await findInstallation(kube)).length > 0) return found;
  for (const candidate of sharedCandidates(kube)) {
    const object = await kube.get(candidate.resource, candidate.name);
    if (!object || !madeByDev(object)) continue;
    const own = { resource: candidate.resource, object };
    const reason = await reasonToKeep(candidate);
    if (reason) found.kept.push(`Delete ${nameOf(own)} if you wish. stowage dev made it, but ${reason}`);
    else found.removable.push(own);
  }
  return found;
}

/**
 * Waits until they are gone, since Helm cannot install into a namespace or a CRD that is still terminating.
 * Returns what is left, and why.
 */
export async function removeDevObjects(kube: Kube, { removable }: DevObjects): Promise<string[]> {
  for (const [index, own] of removable.entries()) {
    try {
      await kube.delete(own.resource, own.object);
      await until('its deletion', async () => !(await kube.get(own.resource, own.object.metadata)), MINUTE);
    } catch (error) {
      return [`${nameOf(own)}: ${errorMessage(error)}`, ...removable.slice(index + 1).map(nameOf)];
    }
  }
  return [];
}
