import { type ClusterSettings, SYSTEM_NAMESPACE } from '../../../lib/config/schema.ts';
import { PROVISIONER_KEYS } from '../../../lib/kube/claims.ts';
import { splitResourceName } from '../../../lib/kube/discovery.ts';
import type { KubeObject } from '../../../lib/kube/objects.ts';
import { type Resource, validatingWebhooks } from '../../../lib/kube/resources.ts';
import { type LabelSelector, requirementsOf } from '../../../lib/kube/selectors.ts';
import type { Task } from '../../../lib/runtime/request.ts';
import type { AdmissionRequest } from '../../../lib/runtime/webhook.ts';
import { ADMITTED_CLASSES } from '../admitted-classes.ts';
import { CLAIM_STATUS, CLAIMS, NEVER_COUNTED, PODS, type ResourceName, SERVICES, STORAGE } from '../names.ts';
import { enforcedNamespaces, OPT_IN_LABEL } from '../quota.ts';
import { type Coverage, EVERY_RESOURCE, type HookCoverage } from './coverage.ts';
import { PROBE_LABEL } from './probe.ts';

export interface ClientConfig {
  url?: string;
  service?: { port?: number; path?: string };
}

interface Rule {
  operations: string[];
  apiGroups: string[];
  apiVersions: string[];
  resources: string[];
  scope: string;
}

export interface Hook {
  name: string;
  clientConfig: ClientConfig;
  namespaceSelector?: LabelSelector;
  rules?: Rule[];
  matchConditions?: { name: string; expression: string }[];
  [field: string]: unknown;
}

export type Configuration = KubeObject & { webhooks?: Hook[] };

export const configurations = validatingWebhooks as Resource<Configuration>;
export const CONFIGURATION = 'stowage-quota';
/** Asks the reconciler to make the hooks match the quotas. */
export const SYNC_HOOKS: Task = {
  type: 'task',
  kind: configurations.kind,
  namespace: '',
  name: CONFIGURATION,
  id: CONFIGURATION,
};
/** The hook that the chart ships. It has no rules, and the others are made from it. */
export const MAIN_HOOK = 'quota.stowage.dev';
export const PROBE_HOOK = `probe.${MAIN_HOOK}`;
export const NEW_LIMITS_HOOK = `new-limits.${MAIN_HOOK}`;
/** Set by the chart: the kinds that its roles let Stowage list beside claims and pods. Without it, any kind may be. */
const COUNTED_KINDS = 'stowage.dev/counted-kinds';

export function isCountable({ metadata }: Configuration, name: ResourceName): boolean {
  const patterns = metadata.annotations?.[COUNTED_KINDS]?.split(',');
  if (!patterns || name === CLAIMS || name === PODS) return true;
  const { plural, group } = splitResourceName(name);
  return patterns
    .map(splitResourceName)
    .some((allowed) => ['*', plural].includes(allowed.plural) && ['*', group].includes(allowed.group));
}

/** Set by the quota function: the last generation that someone else wrote. */
export const EDITED_AT = 'stowage.dev/edited-at-generation';

/** The last generation that someone else wrote. The quota function's own writes put their generation in the probe hook. */
export function lastEdit({ metadata, webhooks = [] }: Configuration): string {
  const probe = webhooks.find(({ name }) => name === PROBE_HOOK);
  const isOwn = probe?.matchConditions?.[0]?.expression.endsWith(`<= ${metadata.generation}`);
  return (isOwn && metadata.annotations?.[EDITED_AT]) || String(metadata.generation);
}

const BOUND_BY_CONTROLLER = 'pv.kubernetes.io/bound-by-controller';
/** Anyone can write the binder's annotation, but no tenant may update PVs. */
const BY_BINDER =
  `object.metadata.?annotations[?'${BOUND_BY_CONTROLLER}'].hasValue() && ` +
  `authorizer.group('').resource('persistentvolumes').check('update').allowed()`;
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
      changed(`metadata.?annotations[?'${ADMITTED_CLASSES}'].orValue('')`),
      // A volume that a user picks may cost more than the claim's class. Kubernetes' own binding is never held up.
      `(${changed(`spec.?volumeName.orValue('')`)} && !(${BY_BINDER}))`,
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

const hasProvisioner = (object: string): string =>
  `(${PROVISIONER_KEYS.map((key) => `${object}.metadata.?annotations[?'${key}'].orValue('') != ''`).join(' || ')})`;

/** Under a budget, naming a waiting claim's provisioner lets a sidecar provision it with its class as that is now. */
const HANDS_TO_PROVISIONER = `!has(object.spec.volumeName) && ${hasProvisioner('object')} != ${hasProvisioner('oldObject')}`;

function onlyGrowth(forBudget: boolean): { name: string; expression: string } {
  const updates = [...RAISES_USAGE].map(([name, cases]) => {
    const all = forBudget && name === CLAIMS ? [...cases, `(${HANDS_TO_PROVISIONER})`] : cases;
    return `(request.resource.resource == '${name}' && (${all.join(' || ')}))`;
  });
  return { name: 'can-raise-usage', expression: [`request.operation == 'CREATE'`, ...updates].join(' || ') };
}

/** Keeps a rule for every kind away from Events and from the calls that store nothing. */
const ONLY_COUNTABLE = {
  name: 'can-be-counted',
  expression: `!((request.resource.resource + '.' + request.resource.?group.orValue('')) in ${JSON.stringify(
    NEVER_COUNTED.map(splitResourceName).map(({ plural, group }) => `${plural}.${group}`),
  )})`,
};

function rule(name: ResourceName): Rule {
  const { plural, group } = splitResourceName(name);
  return {
    operations: RAISES_USAGE.has(name) || name === CLAIM_STATUS ? ['CREATE', 'UPDATE'] : ['CREATE'],
    apiGroups: [name === EVERY_RESOURCE ? '*' : group],
    apiVersions: ['*'],
    resources: name === PODS ? [plural, 'pods/resize'] : [plural],
    scope: 'Namespaced',
  };
}

export function enforcingHook(main: Hook, { id, selector, resources }: HookCoverage): Hook {
  const everyKind = resources.includes(EVERY_RESOURCE);
  return {
    ...main,
    name: `${id}.${MAIN_HOOK}`,
    namespaceSelector: { matchExpressions: selector },
    rules: [...resources, ...(everyKind ? [...RAISES_USAGE.keys(), CLAIM_STATUS] : [])].map(rule),
    matchConditions: everyKind ? [onlyGrowth(true), ONLY_COUNTABLE] : [onlyGrowth(resources.includes(CLAIM_STATUS))],
  };
}

export function coverageOfHook({ namespaceSelector = {}, rules = [] }: Hook): Coverage {
  const resources = rules.flatMap(({ apiGroups: [group], resources: plurals }) =>
    plurals.map((plural) => (group && plural !== EVERY_RESOURCE ? `${plural}.${group}` : plural)),
  );
  return { selector: requirementsOf(namespaceSelector), resources };
}

/** Matches the probes for this revision or an earlier one, so a denied probe shows that the API server has loaded it. */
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

/** `sendProbe`'s dry run, whose refusal shows that the API server has loaded the hooks. */
export function isProbe({ namespace, dryRun, resource }: AdmissionRequest): boolean {
  return namespace === SYSTEM_NAMESPACE && dryRun === true && resource?.resource === 'events';
}

/** The kinds that `newLimitsHook` sends. Its match condition skips the writes that add no limit. */
export const LIMITING_KINDS: ResourceName[] = ['sharedquotas.stowage.dev', 'resourcequotas', 'namespaces'];

const limitsOf = (object: string): string => `${object}.?spec.?hard.orValue({})`;
const addsLimit = (which: string): string =>
  `${limitsOf('object')}.exists(name, ${which} && (request.operation == 'CREATE' || !(name in ${limitsOf('oldObject')})))`;

const SELECTS_OTHERS = `request.operation == 'UPDATE' && object.spec.namespaceSelector != oldObject.spec.namespaceSelector`;
const isOptedIn = (object: string): string => `${object}.metadata.?labels[?'${OPT_IN_LABEL}'].orValue('') == 'on'`;

/**
 * Only a running Stowage can write the hooks for a new limit, so this hook has the API server refuse one while Stowage
 * does not answer, and has admission refuse one while the quota function does not work.
 * Changing a figure, removing a limit and deleting a quota need no new hook, and always go through.
 * It is not in the chart, so quotas can be installed together with Stowage.
 */
export function newLimitsHook(main: Hook, settings: Pick<ClusterSettings, 'builtins'>): Hook {
  // Kubernetes' own quota, where it runs, enforces a ResourceQuota's other names meanwhile. It knows nothing of the
  // trash's budget, which comes with a limit on storage.
  const needsStowage = settings.builtins ? `(name.contains('.stowage.dev/') || name.endsWith('${STORAGE}'))` : 'true';
  const cases = [
    { group: 'stowage.dev', resource: 'sharedquotas', when: `${addsLimit('true')} || (${SELECTS_OTHERS})` },
    { group: '', resource: 'resourcequotas', when: addsLimit(needsStowage) },
    ...(settings.builtins
      ? [{ group: '', resource: 'namespaces', when: `request.operation == 'UPDATE' && !(${isOptedIn('oldObject')})` }]
      : []),
  ];
  const expression = cases.map(({ resource, when }) => `(request.resource.resource == '${resource}' && (${when}))`);
  return {
    ...main,
    name: NEW_LIMITS_HOOK,
    // A Namespace is matched by its own new labels, and a SharedQuota always.
    namespaceSelector: { matchExpressions: enforcedNamespaces(settings) },
    rules: cases.map(({ group, resource }) => ({
      operations: ['CREATE', 'UPDATE'],
      apiGroups: [group],
      apiVersions: ['*'],
      resources: [resource],
      scope: '*',
    })),
    matchConditions: [{ name: 'needs-new-hooks', expression: expression.join(' || ') }],
  };
}
