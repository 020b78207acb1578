import { attributesClassesOf } from '../../../lib/kube/claims.ts';
import type { Claim, KubeObject, Pod } from '../../../lib/kube/objects.ts';
import { satisfies } from '../../../lib/kube/selectors.ts';
import { CLAIMS, PODS, type ResourceName } from '../names.ts';

export interface Scope {
  scopeName: string;
  operator: string;
  values?: string[];
}

/** The scopes that can apply to an object, each with its values there. No value means that it is not in the scope. */
type ScopeValues = ReadonlyMap<string, string[]>;

function hasCrossNamespaceAffinity({ spec: { affinity } }: Pod): boolean {
  return [affinity?.podAffinity, affinity?.podAntiAffinity]
    .flatMap((rules) => [
      ...(rules?.requiredDuringSchedulingIgnoredDuringExecution ?? []),
      ...(rules?.preferredDuringSchedulingIgnoredDuringExecution ?? []).map((term) => term.podAffinityTerm),
    ])
    .some(({ namespaces, namespaceSelector }) => Boolean(namespaces?.length || namespaceSelector));
}

function podScopeValues(pod: Pod): ScopeValues {
  const when = (holds: boolean): string[] => (holds ? [''] : []);
  const terminating = pod.spec.activeDeadlineSeconds !== undefined;
  // The API server sets the class before validating admission, and it never changes.
  const bestEffort = pod.status?.qosClass === 'BestEffort';
  return new Map([
    ['Terminating', when(terminating)],
    ['NotTerminating', when(!terminating)],
    ['BestEffort', when(bestEffort)],
    ['NotBestEffort', when(!bestEffort)],
    ['CrossNamespacePodAffinity', when(hasCrossNamespaceAffinity(pod))],
    ['PriorityClass', pod.spec.priorityClassName ? [pod.spec.priorityClassName] : []],
  ]);
}

export function scopeValuesOf(resource: ResourceName, object: KubeObject): ScopeValues {
  if (resource === PODS) return podScopeValues(object as Pod);
  return new Map(resource === CLAIMS ? [['VolumeAttributesClass', attributesClassesOf(object as Claim)]] : []);
}

export function inScope(scopes: readonly Scope[], resource: ResourceName, object: KubeObject): boolean {
  if (scopes.length === 0) return true;
  const scopeValues = scopeValuesOf(resource, object);
  return scopes.every((scope) => {
    const values = scopeValues.get(scope.scopeName);
    if (!values) return false;
    return values.length === 0 ? satisfies(scope, undefined) : values.some((value) => satisfies(scope, value));
  });
}
