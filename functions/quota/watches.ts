import { digest } from '../../lib/digest.ts';
import type { Claim, KubeObject } from '../../lib/kube/objects.ts';
import {
  attributesClasses,
  claims,
  namespaces,
  persistentVolumes,
  pods,
  type Resource,
  storageClasses,
} from '../../lib/kube/resources.ts';
import { type Requirement, selects } from '../../lib/kube/selectors.ts';
import type { Request } from '../../lib/runtime/request.ts';
import { defineWatch, type Store, type StoreItem, type Watch } from '../../lib/runtime/watch.ts';
import { VOLUME_PARAMETERS } from '../../lib/volumes/parameters.ts';
import { PARTIAL_PARAMETERS } from '../modify/api.ts';
import { parameterSources } from './evaluators/parameters.ts';
import { scopeValuesOf } from './evaluators/scopes.ts';
import { trashedFrom } from './evaluators/trash.ts';
import { isMeasured, usageOf } from './evaluators/usage.ts';
import { CLAIMS, isTrashName, PODS, type ResourceName } from './names.ts';
import {
  enforcedNamespaces,
  isShared,
  type QuotaObject,
  readQuota,
  resourceQuotas,
  sharedQuotas,
  stowageNames,
} from './quota.ts';
import { CONFIGURATION, configurations, SYNC_HOOKS } from './webhook-config/rules.ts';

interface QuotaProjection {
  spec: string;
  resources: ResourceName[];
  parameters: boolean;
  trash: boolean;
  /** It has a limit that Kubernetes' own quota does not enforce. */
  needsStowage: boolean;
  /** The namespaces in which it is enforced. */
  selector: Requirement[];
}

const keysOf = (
  quotas: Iterable<StoreItem<QuotaProjection>>,
  wanted: (projection: QuotaProjection) => boolean,
): Request[] => [...quotas].flatMap(({ key, projection }) => (wanted(projection) ? [key] : []));

/** Tells a SharedQuota's recount which namespace changed, so that it need not list the others. */
const changedIn =
  (namespace: string) =>
  (quota: Request): Request =>
    isShared(quota) ? { ...quota, changedIn: [namespace] } : quota;

/** A namespace that the bridge has not heard of yet may turn out to be covered. */
function mayCover({ selector }: QuotaProjection, namespace: string, store: Store): boolean {
  const labels = store.find(namespaceLabels, '', namespace)?.projection;
  return !labels || selects(selector, labels);
}

const possibleQuotas = (namespace: string, store: Store): StoreItem<QuotaProjection>[] => [
  ...store.all(resourceQuotaWatch, namespace),
  ...store.all(sharedQuotaWatch),
];

const everyQuota = (store: Store): StoreItem<QuotaProjection>[] => [
  ...store.all(resourceQuotaWatch),
  ...store.all(sharedQuotaWatch),
];

const smallDigest = (value: unknown): number => Number.parseInt(digest(value).slice(0, 7), 16);

/** Objects are many, so each is remembered as one small number, which changes with its cost. */
function costOf(name: ResourceName, object: KubeObject): number {
  if (!isMeasured(name)) return 0;
  const usage = [...usageOf(name, object, 0)].map(String);
  const classes = name === CLAIMS ? parameterSources(object as Claim) : [];
  return smallDigest([usage, [...scopeValuesOf(name, object)], classes]);
}

/** A change recounts the object's quotas. A deleted object is enqueued too, to remove its reservations. */
function consumers(name: ResourceName, resource: Resource): Watch<number> {
  return defineWatch({
    resource,
    metadataOnly: !isMeasured(name),
    project: (object) => costOf(name, object),
    enqueue({ key, deleted }, store) {
      const counts = (projection: QuotaProjection): boolean =>
        projection.resources.includes(name) && mayCover(projection, key.namespace, store);
      const quotas = keysOf(possibleQuotas(key.namespace, store), counts).map(changedIn(key.namespace));
      return deleted && quotas.length > 0 ? [{ ...key, deleted }, ...quotas] : quotas;
    },
    debounced: true,
    sweep: 'never',
  });
}

function quotas(resource: Resource<QuotaObject>): Watch<QuotaProjection> {
  return defineWatch<QuotaObject, QuotaProjection>({
    resource,
    project(object, settings) {
      const quota = readQuota(resource, object);
      return {
        spec: digest(object.spec),
        resources: quota.resources,
        parameters: quota.parameters.length > 0,
        trash: quota.hard.keys().some(isTrashName),
        needsStowage: stowageNames(quota).length > 0,
        selector: quota.selector ?? enforcedNamespaces(settings),
      };
    },
    enqueue({ key, before, after }, store) {
      const projection = after ?? before;
      if (!projection) return [];
      if (key.namespace && !mayCover(projection, key.namespace, store)) return after?.needsStowage ? [key] : [];
      // The sweep has no store, and enqueues the webhook's configuration by itself.
      return store.find(webhookConfiguration, '', CONFIGURATION) || before ? [key, SYNC_HOOKS] : [key];
    },
    dynamicKinds: {
      names: ({ resources }) => resources.filter((name) => name !== CLAIMS && name !== PODS),
      watch: consumers,
    },
    // A SharedQuota's status shows reservations and other clusters, which change with no event here.
    sweep: isShared(resource) ? 'every-run' : undefined,
  });
}

const resourceQuotaWatch = quotas(resourceQuotas);
const sharedQuotaWatch = quotas(sharedQuotas);

const namespaceLabels: Watch<Record<string, string>> = defineWatch({
  resource: namespaces,
  project: ({ metadata }) => metadata.labels ?? {},
  enqueue({ key, before, after }, store) {
    const moved = ({ selector }: QuotaProjection): boolean =>
      Boolean(before && selects(selector, before)) !== Boolean(after && selects(selector, after));
    const keys = keysOf(possibleQuotas(key.name, store), moved).map(changedIn(key.name));
    return keys.every(isShared) ? keys : [...keys, SYNC_HOOKS];
  },
  debounced: true,
  sweep: 'never',
});

const webhookConfiguration: Watch<string> = defineWatch({
  resource: configurations,
  // The revision changes with each of the reconciler's own writes, which leave nothing to do.
  project: ({ metadata, webhooks }) =>
    metadata.name === CONFIGURATION
      ? digest([
          metadata.annotations,
          webhooks?.map(({ matchConditions, ...hook }) => [hook, matchConditions?.map(({ name }) => name)]),
        ])
      : undefined,
  enqueue({ before, after }, store) {
    const cameOrWent = !before || !after;
    const affected = keysOf(everyQuota(store), () => cameOrWent);
    return after ? [SYNC_HOOKS, ...affected] : affected;
  },
});

const classes = (resource: Resource): Watch<string> =>
  defineWatch({
    resource,
    project: ({ metadata }) => metadata.uid,
    enqueue: (_, store) => keysOf(everyQuota(store), (projection) => projection.parameters),
    debounced: true,
    sweep: 'never',
  });

/** Watches objects that are charged to a namespace which they are not in, under the quotas that have such a `budget`. */
const chargedElsewhere = <T extends KubeObject>(
  resource: Resource<T>,
  budget: 'parameters' | 'trash',
  chargeOf: (object: T) => { namespace: string; cost: number } | undefined,
): Watch<string> =>
  defineWatch({
    resource,
    project(object): string | undefined {
      const charge = chargeOf(object);
      return charge && `${charge.namespace}/${charge.cost}`;
    },
    enqueue({ before, after }, store) {
      const [namespace = ''] = (after ?? before ?? '').split('/');
      const budgets = (projection: QuotaProjection): boolean =>
        projection[budget] && mayCover(projection, namespace, store);
      return keysOf(possibleQuotas(namespace, store), budgets).map(changedIn(namespace));
    },
    debounced: true,
    sweep: 'never',
  });

/** An administrator may edit a PV's parameter annotations, which changes its claim's cost. */
const pvParameters = chargedElsewhere(persistentVolumes, 'parameters', ({ metadata, spec }) => {
  const namespace = spec.claimRef?.namespace;
  const values = [VOLUME_PARAMETERS, PARTIAL_PARAMETERS].map((key) => metadata.annotations?.[key]);
  return namespace && values.some(Boolean) ? { namespace, cost: smallDigest(values) } : undefined;
});

/** A placeholder is charged to the namespace that its volume was trashed from. */
const placeholders = chargedElsewhere(claims, 'trash', (claim) => {
  const namespace = trashedFrom(claim);
  return namespace ? { namespace, cost: costOf(CLAIMS, claim) } : undefined;
});

export const watches: Watch[] = [
  resourceQuotaWatch,
  sharedQuotaWatch,
  namespaceLabels,
  webhookConfiguration,
  consumers(CLAIMS, claims),
  consumers(PODS, pods),
  pvParameters,
  placeholders,
  classes(storageClasses),
  classes(attributesClasses),
];
