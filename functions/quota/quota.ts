import { type ClusterSettings, EXEMPT_NAMESPACES } from '../../lib/config/schema.ts';
import { TRASH_NAMESPACE } from '../../lib/hold/names.ts';
import type { Condition } from '../../lib/kube/conditions.ts';
import type { Claim, KubeObject } from '../../lib/kube/objects.ts';
import { type Resource, resource } from '../../lib/kube/resources.ts';
import { type LabelSelector, type Requirement, requirementsOf } from '../../lib/kube/selectors.ts';
import { keyOf, type ObjectKey } from '../../lib/runtime/request.ts';
import type { Classes } from './evaluators/classes.ts';
import { type Measurement, parameterUsage } from './evaluators/parameters.ts';
import { inScope, type Scope } from './evaluators/scopes.ts';
import { withTrashBudget } from './evaluators/trash.ts';
import { usageOf } from './evaluators/usage.ts';
import type { Volumes } from './evaluators/volumes.ts';
import {
  CLAIMS,
  consumerOf,
  consumersOf,
  isStowageName,
  isTrashName,
  parametersOf,
  type ResourceName,
} from './names.ts';
import { add, amountOf, parseLimit, type Quantities, type ResourceList } from './resource-list.ts';

/** A ResourceQuota or a SharedQuota. */
export interface QuotaObject extends KubeObject {
  spec?: {
    hard?: Record<string, string | number>;
    scopes?: string[];
    scopeSelector?: { matchExpressions?: Scope[] };
    namespaceSelector?: LabelSelector;
    pool?: string;
  };
  status?: { hard?: Quantities; used?: Quantities; observedGeneration?: number; conditions?: Condition[] };
}

export const resourceQuotas = resource<QuotaObject>('v1', 'ResourceQuota', 'resourcequotas', {
  shortName: 'quota',
  namespaced: true,
});
export const sharedQuotas = resource<QuotaObject>('stowage.dev/v1alpha1', 'SharedQuota', 'sharedquotas', {
  optional: true,
});

/** A SharedQuota as one of its namespaces may see it. It has the quota's name. */
export const appliedSharedQuotas = resource<KubeObject & { spec?: object; status?: object }>(
  'stowage.dev/v1alpha1',
  'AppliedSharedQuota',
  'appliedsharedquotas',
  { optional: true, namespaced: true },
);

export const isShared = ({ kind }: { kind: string }): boolean => kind === sharedQuotas.kind;
export const resourceOf = (key: { kind: string }): Resource<QuotaObject> =>
  isShared(key) ? sharedQuotas : resourceQuotas;

/** No quota applies in these. A placeholder in the trash's namespace must never be refused, or a volume would not be held. */
export const QUOTA_EXEMPT = [...EXEMPT_NAMESPACES, TRASH_NAMESPACE];

export const NOT_EXEMPT: Requirement = {
  key: 'kubernetes.io/metadata.name',
  operator: 'NotIn',
  values: QUOTA_EXEMPT,
};
export const OPT_IN_LABEL = 'stowage.dev/quota';

/** The namespaces whose ResourceQuotas Stowage enforces. */
export function enforcedNamespaces({ builtins }: Pick<ClusterSettings, 'builtins'>): Requirement[] {
  return builtins ? [NOT_EXEMPT, { key: OPT_IN_LABEL, operator: 'In', values: ['on'] }] : [NOT_EXEMPT];
}

/** What either kind of quota says. */
export interface Quota extends ObjectKey {
  object: QuotaObject;
  /** Only the names that some kind of object consumes, with the trash's budget even where the spec leaves it out. */
  hard: ResourceList;
  unknownNames: string[];
  /** The kinds, and the volume parameters, that it limits. */
  resources: ResourceName[];
  parameters: string[];
  scopes: Scope[];
  /** Of a SharedQuota. */
  selector?: Requirement[];
  pool?: string;
}

export function readQuota(source: Resource<QuotaObject>, object: QuotaObject): Quota {
  const { hard = {}, scopes = [], scopeSelector, namespaceSelector = {}, pool } = object.spec ?? {};
  const limits = Object.entries(hard).filter(([name]) => consumerOf(name));
  return {
    ...keyOf(source, object),
    object,
    hard: withTrashBudget(new Map(limits.map(([name, limit]) => [name, parseLimit(limit)]))),
    unknownNames: Object.keys(hard).filter((name) => !consumerOf(name)),
    resources: consumersOf(Object.keys(hard)),
    parameters: parametersOf(Object.keys(hard)),
    scopes: [
      ...scopes.map((scopeName) => ({ scopeName, operator: 'Exists' })),
      ...(scopeSelector?.matchExpressions ?? []),
    ],
    selector: isShared(source) ? [NOT_EXEMPT, ...requirementsOf(namespaceSelector)] : undefined,
    pool,
  };
}

/** The names in its spec that Kubernetes' own quota does not enforce. */
export const stowageNames = ({ object }: Quota): string[] => Object.keys(object.spec?.hard ?? {}).filter(isStowageName);

/** The names that users are shown. A trash budget that the spec leaves out appears once `used` has some of it. */
export function shownNames({ hard, object }: Quota, used: ResourceList): string[] {
  const isShown = (name: string): boolean =>
    !isTrashName(name) || object.spec?.hard?.[name] !== undefined || amountOf(used, name) > 0n;
  return [...hard.keys()].filter(isShown);
}

/** What an object's usage depends on, besides the object. */
export interface MeasureInputs {
  classes: Classes;
  volumes: Volumes;
  now: number;
}

/** An object's whole usage, with the volume parameters that `quota` limits. Undefined if the quota does not apply. */
export function measure(
  quota: Quota,
  resource: ResourceName,
  object: KubeObject,
  { classes, volumes, now }: MeasureInputs,
): Measurement | undefined {
  if (!quota.resources.includes(resource) || !inScope(quota.scopes, resource, object)) return undefined;
  const usage = usageOf(resource, object, now);
  if (resource !== CLAIMS || quota.parameters.length === 0)
    return { usage, problems: [], undercounts: [], versions: [] };
  const priced = parameterUsage(object as Claim, quota.parameters, classes, volumes);
  return { ...priced, usage: add([usage, priced.usage]) };
}
