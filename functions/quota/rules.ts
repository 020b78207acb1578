import type { AdmissionRequest } from '../../lib/admission.ts';
import { validatingWebhooks } from '../../lib/admission.ts';
import { SYSTEM_NAMESPACE } from '../../lib/config/schema.ts';
import { digest } from '../../lib/digest.ts';
import { splitResourceName } from '../../lib/kube/discovery.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import type { Resource } from '../../lib/kube/resources.ts';
import { CLAIMS, PODS, type ResourceName, SERVICES } from './names.ts';
import type { Quota } from './quota.ts';
import type { Requirement } from './selectors.ts';

export interface Hook {
  name: string;
  rules?: object[];
  matchConditions?: { name: string; expression: string }[];
  [field: string]: unknown;
}

export const configurations = validatingWebhooks as Resource<KubeObject & { webhooks?: Hook[] }>;
export const CONFIGURATION = 'stowage-quota';
/** The hook that the chart ships. The others are made from it. */
export const MAIN_HOOK = 'quota.stowage.dev';
export const PROBE_HOOK = `probe.${MAIN_HOOK}`;
export const PROBE_LABEL = 'stowage.dev/quota-probe';

const changed = (path: string): string => `object.${path} != oldObject.${path}`;
const storage = (object: string): string => `quantity(${object}.spec.resources.requests.storage)`;
const nodePorts = (object: string): string => `${object}.spec.?ports.orValue([]).filter(p, has(p.nodePort)).size()`;

/** The updates that can raise usage, or move an object into a scope. */
const RAISES_USAGE = new Map<ResourceName, string[]>([
  [
    CLAIMS,
    [
      `${storage('object')}.isGreaterThan(${storage('oldObject')})`,
      changed(`spec.?storageClassName.orValue('')`),
      changed(`spec.?volumeAttributesClassName.orValue('')`),
    ],
  ],
  [
    PODS,
    [
      `request.?subResource.orValue('') == 'resize'`,
      'has(object.spec.activeDeadlineSeconds) != has(oldObject.spec.activeDeadlineSeconds)',
    ],
  ],
  [
    SERVICES,
    [
      `object.spec.type == 'LoadBalancer' && oldObject.spec.type != 'LoadBalancer'`,
      `${nodePorts('object')} > ${nodePorts('oldObject')}`,
    ],
  ],
]);

const ONLY_GROWTH = {
  name: 'can-raise-usage',
  expression: [
    `request.operation == 'CREATE'`,
    ...[...RAISES_USAGE].map(([name, cases]) => `(request.resource.resource == '${name}' && (${cases.join(' || ')}))`),
  ].join(' || '),
};

function rule(name: ResourceName): object {
  const { plural, group } = splitResourceName(name);
  return {
    operations: RAISES_USAGE.has(name) ? ['CREATE', 'UPDATE'] : ['CREATE'],
    apiGroups: [group],
    apiVersions: ['*'],
    resources: name === PODS ? [plural, 'pods/resize'] : [plural],
    scope: 'Namespaced',
  };
}

function covering(hook: Hook, quotas: readonly Quota[]): Hook {
  const { rules: _rules, matchConditions: _conditions, ...rest } = hook;
  const resources = [...new Set(quotas.flatMap((quota) => quota.resources))].toSorted();
  return resources.length > 0 ? { ...rest, rules: resources.map(rule), matchConditions: [ONLY_GROWTH] } : rest;
}

/**
 * The hooks that show the function every request that some quota limits. With the built-in controllers on, the main
 * hook sees only labelled namespaces, so each SharedQuota's selector gets a hook, which covers new namespaces at once.
 */
export function enforcingHooks(main: Hook, quotas: readonly Quota[], builtins: boolean): Hook[] {
  if (!builtins) return [covering(main, quotas)];
  const bySelector = Map.groupBy(quotas, ({ selector }) => (selector ? digest(selector) : ''));
  const selecting = (id: string, matchExpressions: Requirement[] | undefined): Hook => ({
    ...main,
    name: `${id}.${MAIN_HOOK}`,
    namespaceSelector: { matchExpressions },
  });
  const shared = [...bySelector].flatMap(([id, own]) => (id ? [covering(selecting(id, own[0]?.selector), own)] : []));
  return [covering(main, bySelector.get('') ?? []), ...shared.toSorted((a, b) => a.name.localeCompare(b.name))];
}

/** Refuses the dry-run Events that ask after this revision or an earlier one, which shows what an API server has loaded. */
export function probeHook(main: Hook, revision: number): Hook {
  const expression = `request.dryRun && int(object.metadata.labels['${PROBE_LABEL}']) <= ${revision}`;
  return {
    ...main,
    name: PROBE_HOOK,
    failurePolicy: 'Fail',
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': SYSTEM_NAMESPACE } },
    objectSelector: { matchExpressions: [{ key: PROBE_LABEL, operator: 'Exists' }] },
    rules: [rule('events')],
    matchConditions: [{ name: 'revision', expression }],
  };
}

export function isProbe({ namespace, dryRun, resource }: AdmissionRequest): boolean {
  return namespace === SYSTEM_NAMESPACE && dryRun === true && resource?.resource === 'events';
}
