import type { ClusterSettings } from '../../../lib/config/schema.ts';
import { STORAGE } from '../names.ts';
import { enforcedNamespaces, OPT_IN_LABEL } from '../quota.ts';
import { type Hook, MAIN_HOOK } from './rules.ts';

export const NEW_LIMITS_HOOK = `new-limits.${MAIN_HOOK}`;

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
  // Kubernetes' own quota, where it runs, holds a ResourceQuota's other names meanwhile. It knows nothing of the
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
