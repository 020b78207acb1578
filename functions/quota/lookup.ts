import { digest } from '../../lib/digest.ts';
import type { Kube } from '../../lib/kube/client.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { namespaces } from '../../lib/kube/resources.ts';
import { type Requirement, selectorQuery, selects } from '../../lib/kube/selectors.ts';
import type { Cluster } from '../../lib/runtime/ports.ts';
import { type ClassVersion, readClasses } from './evaluators/classes.ts';
import { readServedDrivers } from './evaluators/served-drivers.ts';
import {
  enforcedNamespaces,
  OPT_IN_LABEL,
  QUOTA_EXEMPT,
  type Quota,
  type QuotaObject,
  readQuota,
  resourceOf,
  resourceQuotas,
  sharedQuotas,
  stowageNames,
} from './quota.ts';
import { CONFIGURATION, configurations, lastEdit, PROBE_HOOK } from './webhook-config/rules.ts';

/** A quota with the namespaces that it covers at this moment. */
export interface ResolvedQuota extends Quota {
  namespaces: string[];
  /** The live classes, if it limits volume parameters. */
  classes: ClassVersion[];
  /** The drivers that Stowage serves, if it limits volume parameters. */
  servedDrivers: string[];
  /** The resourceVersions of the namespaces whose labels decide whether it covers them. */
  namespaceVersions: ReadonlyMap<string, string>;
  /** Like `fingerprint`, without the namespaces. While it is the same, an unchanged namespace need not be listed again. */
  basis: string;
  /** A digest of what is counted. A change forces a recount. It leaves out the limits' figures, which change no count. */
  fingerprint: string;
}

type Reader = { kube: Kube; settings: Pick<Cluster['settings'], 'builtins'> };

async function namespacesMatching(kube: Kube, selector: Requirement[]): Promise<KubeObject[]> {
  const listed = await kube.list(namespaces, { labelSelector: selectorQuery(selector), metadataOnly: true });
  return listed.filter(({ metadata }) => selects(selector, metadata.labels));
}

const namesOf = (objects: readonly KubeObject[]): string[] => objects.map(({ metadata }) => metadata.name).toSorted();

/**
 * The namespaces whose labels can take them out of a quota that only Stowage enforces. For a ResourceQuota that is
 * only so if it has one of Stowage's own names: wherever the opt-in label decides, Kubernetes enforces the others.
 */
async function labelledNamespaces(kube: Kube, quota: Quota): Promise<readonly KubeObject[]> {
  if (quota.selector) return namespacesMatching(kube, quota.selector);
  const own = stowageNames(quota).length > 0 ? await kube.get(namespaces, { name: quota.namespace }) : undefined;
  return own ? [own] : [];
}

/** Changes whenever admission may have been bypassed: when someone else edits, deletes or recreates the configuration. */
async function readEnforcementId(kube: Kube): Promise<string | undefined> {
  const configuration = await kube.getShared(configurations, { name: CONFIGURATION });
  if (!configuration?.webhooks?.some(({ name }) => name === PROBE_HOOK)) return undefined;
  return `${configuration.metadata.uid}/${lastEdit(configuration)}`;
}

export async function resolve(cluster: Cluster, quota: Quota): Promise<ResolvedQuota> {
  const { kube, restoreId } = cluster;
  const [labelled, enforcementId, classes, servedDrivers] = await Promise.all([
    labelledNamespaces(kube, quota),
    readEnforcementId(kube),
    quota.parameters.length > 0 ? readClasses(kube) : [],
    quota.parameters.length > 0 ? readServedDrivers(cluster) : [],
  ]);
  const covered = quota.selector ? namesOf(labelled) : [quota.namespace];
  // A namespace may have been labelled out, filled and labelled in again. Only its version shows that.
  const versions = labelled.map(({ metadata }) => metadata.resourceVersion).toSorted();
  // A new class calls for a recount, so that the counter remembers it before any claim is charged by it.
  const inputs = [...quota.hard.keys(), ...classes.map(({ uid }) => uid), ...servedDrivers].toSorted();
  // A count from before the webhook was bypassed, or from before a restore, misses what was created since.
  const since = restoreId ? [enforcementId, restoreId] : enforcementId;
  const fingerprint = digest([inputs, quota.scopes, covered, versions, since]);
  const basis = digest([inputs, quota.scopes, since]);
  const namespaceVersions = new Map(labelled.map(({ metadata }) => [metadata.name, metadata.resourceVersion]));
  return { ...quota, namespaces: covered, namespaceVersions, classes, servedDrivers, basis, fingerprint };
}

export async function getQuota(
  kube: Kube,
  key: { kind: string; namespace?: string; name: string; uid?: string },
): Promise<Quota | undefined> {
  const object = await kube.get(resourceOf(key), key);
  return object && readQuota(resourceOf(key), object);
}

export async function listSharedQuotas(kube: Kube): Promise<Quota[]> {
  return (await kube.list(sharedQuotas)).map((object) => readQuota(sharedQuotas, object));
}

/** The quotas that Stowage enforces in one namespace, and all of that namespace's own ResourceQuotas. */
export async function readNamespaceQuotas(
  { kube, settings }: Reader,
  name: string,
): Promise<{ enforced: Quota[]; local: readonly QuotaObject[] }> {
  const [namespace, local, shared] = await Promise.all([
    kube.get(namespaces, { name }),
    kube.list(resourceQuotas, { namespace: name }),
    listSharedQuotas(kube),
  ]);
  const enforced = [...local.map((object) => readQuota(resourceQuotas, object)), ...shared].filter(
    ({ selector }) => namespace && selects(selector ?? enforcedNamespaces(settings), namespace.metadata.labels),
  );
  return { enforced, local };
}

/** The quotas that Stowage enforces in one namespace. */
export async function enforcedQuotas(reader: Reader, name: string): Promise<Quota[]> {
  return (await readNamespaceQuotas(reader, name)).enforced;
}

/** Every quota that Stowage enforces. */
export async function allQuotas({ kube, settings }: Reader): Promise<Quota[]> {
  const [enforced, own, shared] = await Promise.all([
    namespacesMatching(kube, enforcedNamespaces(settings)).then((selected) => new Set(namesOf(selected))),
    kube.list(resourceQuotas),
    listSharedQuotas(kube),
  ]);
  const local = own.map((object) => readQuota(resourceQuotas, object));
  return [...local.filter(({ namespace }) => enforced.has(namespace)), ...shared];
}

/** Why Stowage leaves a ResourceQuota alone, given that `isEnforced` is false. */
export const whyLeftAlone = ({ namespace }: Quota): string =>
  `its namespace ${QUOTA_EXEMPT.includes(namespace) ? 'is exempt' : `lacks the label ${OPT_IN_LABEL}=on`}`;

export async function isEnforced({ kube, settings }: Reader, quota: Quota): Promise<boolean> {
  if (quota.selector) return true;
  const namespace = await kube.get(namespaces, { name: quota.namespace });
  return Boolean(namespace && selects(enforcedNamespaces(settings), namespace.metadata.labels));
}
