import { handleOf } from '../../../../lib/backends/migration.ts';
import { claimsNamedBy } from '../../../../lib/kube/claims.ts';
import type { Kube } from '../../../../lib/kube/client.ts';
import type { Claim, KubeObject, Pod } from '../../../../lib/kube/objects.ts';
import { constraintsOf, type PodConstraints } from '../../../../lib/kube/placement.ts';
import { claims, pods } from '../../../../lib/kube/resources.ts';
import { awaitsNode } from '../../stranded.ts';
import type { Activity, LabelKeys, Reference, Summary, User, UserSummary } from '../inventory.ts';
import { activityOfPod, activityOfWorkload } from './activity.ts';
import { findReferences } from './references.ts';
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

export const summarizeUser = (kind: string, object: KubeObject, { state, lastRan }: Activity): User => ({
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
