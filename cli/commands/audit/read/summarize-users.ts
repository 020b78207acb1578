import { handleOf } from '../../../../lib/backends/migration.ts';
import { claimsNamedBy } from '../../../../lib/kube/claims.ts';
import type { Kube } from '../../../../lib/kube/client.ts';
import type { Claim, KubeObject, Pod } from '../../../../lib/kube/objects.ts';
import { constraintsOf, type PodConstraints } from '../../../../lib/kube/placement.ts';
import { claims, pods } from '../../../../lib/kube/resources.ts';
import { awaitsNode } from '../../stranded.ts';
import type { Activity, LabelKeys, Reference, Summary, User, UserSummary } from '../inventory.ts';
import { ANY } from '../inventory.ts';
import { activityOf, activityOfPod, activityOfWorkload, type Runnable } from './activity.ts';
import { EBS_ID, findReferences, PROVISIONED_NAME } from './references.ts';
import { ownerOf, summarize } from './summarize.ts';

type Template = { spec?: Pod['spec'] };

/** Any kind that has a pod template. */
export interface Workload extends KubeObject {
  spec?: {
    template?: Template;
    jobTemplate?: { spec?: { template?: Template } };
    volumeClaimTemplates?: Partial<Claim>[];
    ordinals?: { start?: number };
    replicas?: number;
  };
}

const summarizeUser = (kind: string, object: KubeObject, { state, lastRan }: Activity): User => ({
  ...summarize(object),
  kind,
  owner: ownerOf(object),
  state,
  lastRan,
});

function volumesOf(object: KubeObject, spec: Pod['spec'] | undefined): Pick<UserSummary, 'claims' | 'handles'> {
  return {
    claims: spec ? claimsNamedBy({ ...object, spec }).map(({ name }) => name) : [],
    handles: (spec?.volumes ?? []).flatMap(
      ({ awsElasticBlockStore }) => handleOf({ spec: { awsElasticBlockStore } }) ?? [],
    ),
  };
}

/** Undefined for a pod that uses no volume. */
export function summarizePod(pod: Pod): UserSummary | undefined {
  const volumes = volumesOf(pod, pod.spec);
  if (volumes.claims.length === 0 && volumes.handles.length === 0) return undefined;
  const user = summarizeUser(pods.kind, pod, activityOfPod(pod));
  return { ...user, ...volumes, active: Boolean(pod.spec.nodeName) && user.state === 'running' };
}

/** Claims that a workload names in a variable or an argument, as a program that starts pods of its own may. */
function claimsInArguments({ metadata }: KubeObject, podSpec: Pod['spec'] | undefined): Reference[] {
  const spec = podSpec?.containers.map(({ env, command = [], args = [] }) => [env, [...command, ...args].join(' ')]);
  return findReferences({ metadata: { ...metadata, annotations: {} }, spec }, { isClaim: () => true }, true)
    .filter(({ how }) => how === 'name')
    .map((reference) => ({ ...reference, how: 'mention' }));
}

/** Undefined for a workload that has nothing to do with volumes. */
export function summarizeWorkload(kind: string, workload: Workload): UserSummary | undefined {
  const { template, jobTemplate, volumeClaimTemplates, ordinals, replicas = 1 } = workload.spec ?? {};
  const claimTemplates = volumeClaimTemplates?.map(({ metadata }) => metadata?.name ?? '');
  const podSpec = (template ?? jobTemplate?.spec?.template)?.spec;
  const volumes = volumesOf(workload, podSpec);
  const sources = (volumeClaimTemplates ?? []).flatMap(({ spec }) =>
    spec?.dataSource?.kind === claims.kind ? spec.dataSource.name : [],
  );
  const inline = (podSpec?.volumes ?? []).map(({ ephemeral }) => ephemeral?.volumeClaimTemplate);
  const pvs = [...(volumeClaimTemplates ?? []), ...inline].flatMap((each) => each?.spec?.volumeName || []);
  const references = [
    ...pvs.map((name): Reference => ({ namespace: '', name, how: 'volume' })),
    ...claimsInArguments(workload, podSpec),
    ...sources.map((name): Reference => ({ namespace: workload.metadata.namespace ?? '', name, how: 'mention' })),
  ];
  if (volumes.claims.length + volumes.handles.length + references.length === 0 && !claimTemplates) return undefined;
  return {
    ...summarizeUser(kind, workload, activityOfWorkload(workload)),
    ...volumes,
    references,
    active: false,
    ordinals: claimTemplates && { claimTemplates, start: ordinals?.start ?? 0, replicas },
  };
}

/** What the custom resources are searched for. An object that refers to none of it is dropped with its page. */
export interface SearchTargets {
  /** The names of the claims that no pod runs on, and of deleted claims that have left a PV behind. */
  names: ReadonlySet<string>;
  /** The names and EBS ids of their PVs, and of the other PVs that have no claim. */
  volumes: ReadonlySet<string>;
  /** The UIDs of their owners, and of the owners of finished pods and of workloads. */
  owners: ReadonlySet<string>;
}

/** Kinds that report on claims. Such an object uses a claim only if its spec mounts it. */
const REPORT = /(Report|Event|Result|Finding|Recommendation)$/;
/**
 * Kinds that copy claims. The status lists what was copied, and is ignored. The spec may name the claim that holds the
 * copy.
 */
const COPY = /(Backup|Snapshot)$/;

/** A storage system names its own records of a volume after the PV, as Longhorn does a Volume and its Replicas. */
function isRecordOfVolume(kind: string, name: string, { names, volumes }: SearchTargets): boolean {
  if (names.has(name) || EBS_ID.test(name)) return false;
  if (volumes.has(name) && kind.endsWith('Volume')) return true;
  return [...name.matchAll(/[-.]|$/g)].some(({ index }) => {
    const stem = name.slice(0, index);
    return volumes.has(stem) && PROVISIONED_NAME.test(stem);
  });
}

function referencesOf(kind: string, object: Runnable, sought: SearchTargets): Reference[] {
  const { metadata, spec } = object;
  const isClaim = (name: string): boolean => sought.names.has(name);
  // The volume that a snapshot names is its source.
  const wanted = { isClaim, isVolume: (name: string) => sought.volumes.has(name) && !kind.endsWith('Snapshot') };
  if (isRecordOfVolume(kind, metadata.name ?? '', sought)) return [];
  if (COPY.test(kind)) return findReferences({ metadata, spec }, wanted);
  if (REPORT.test(kind))
    return /claim_?name|existingClaim|pvc_?name/i.test(JSON.stringify(spec ?? {}))
      ? findReferences({ metadata, spec }, { isClaim }, true)
      : [];
  if (kind !== 'ConfigMap') return findReferences({ ...object }, wanted);
  // A ConfigMap may hold any text, such as a dashboard or a chart's templates.
  const found = findReferences({ ...object, binaryData: undefined }, wanted, true);
  return found.filter(({ name }) => name !== ANY);
}

/** Undefined for an object that has nothing to do with a claim or a volume that is sought. */
export function summarizeCustom(kind: string, object: Runnable, sought: SearchTargets): User | undefined {
  const references = referencesOf(kind, object, sought);
  if (references.length === 0 && !sought.owners.has(object.metadata.uid)) return undefined;
  return { ...summarizeUser(kind, object, activityOf(object)), references };
}

/** A pod that names a claim and waits for a node. */
export interface UnscheduledPod extends Summary {
  claims: string[];
  needs: PodConstraints;
}

export function listUnscheduledPods(
  kube: Kube,
  namespace: string | undefined,
  keys: LabelKeys,
): Promise<readonly UnscheduledPod[]> {
  return kube.listAs(pods, { namespace, fieldSelector: 'spec.nodeName=' }, (pod) => {
    const claims = claimsNamedBy(pod).map(({ name }) => name);
    return awaitsNode(pod) && claims.length > 0
      ? { ...summarize(pod, keys), claims, needs: constraintsOf(pod) }
      : undefined;
  });
}
