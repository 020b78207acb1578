import { events, qualifiedName } from '../../lib/kube/resources.ts';
import type { Controller } from '../../lib/runtime/controller.ts';
import type { RbacRule, ResourceRule, Verb } from '../../lib/runtime/permissions.ts';
import type { Watch } from '../../lib/runtime/watch.ts';
import { admissionFunction } from '../../lib/runtime/webhook.ts';

/** One controller's part of the table from which the chart's `templates/rbac.yaml` makes its ClusterRoles. */
interface ControllerRbac {
  /** Whether the controller runs where `concerns` does not name it. */
  onByDefault: boolean;
  /** What the bridge lists and watches. */
  watched: string[];
  /** What the sweep lists. */
  swept: string[];
  /** Verbs by resource, by function. */
  functions: Record<string, Record<string, Verb[]>>;
  /** The same for the controller's function, by the namespace of a Role. */
  namespaced?: Record<string, Record<string, Verb[]>>;
  /** The function's verbs on Secrets, by the key under `rbac.secretNamespaces` that says where they hold. */
  secrets?: Record<string, readonly Verb[]>;
}

const RECORDING_EVENTS: ResourceRule = { resource: events, verbs: ['get', 'create', 'patch'] };

const onResources = (rules: readonly RbacRule[]): ResourceRule[] => rules.filter((rule) => 'resource' in rule);

function verbsByResource(rules: readonly RbacRule[]): Record<string, Verb[]> {
  const table: Record<string, Verb[]> = {};
  for (const { resource, subresource, verbs } of onResources(rules)) {
    const name = [qualifiedName(resource), subresource].filter(Boolean).join('/');
    table[name] = [...new Set([...(table[name] ?? []), ...verbs])];
  }
  return table;
}

const resourcesOf = (watches: readonly Watch[]): string[] =>
  [...new Set(watches.map(({ resource }) => qualifiedName(resource)))].toSorted();

export function controllerRbac({ name, offByDefault, watches, rbac, webhook }: Controller): ControllerRbac {
  const byNamespace = Map.groupBy(onResources(rbac), ({ namespace = '' }) => namespace);
  const roles = [...byNamespace].flatMap(([namespace, rules]) =>
    namespace ? [[namespace, verbsByResource(rules)]] : [],
  );
  const secrets = rbac.flatMap((rule) => ('secretsIn' in rule ? [[rule.secretsIn, rule.verbs]] : []));
  return {
    onByDefault: !offByDefault,
    watched: resourcesOf(watches),
    swept: resourcesOf(watches.filter(({ sweep }) => sweep !== 'never')),
    functions: {
      [name]: verbsByResource([...(byNamespace.get('') ?? []), RECORDING_EVENTS]),
      ...(webhook?.permissions && { [admissionFunction(webhook)]: verbsByResource(webhook.permissions.rbac) }),
    },
    ...(roles.length > 0 && { namespaced: Object.fromEntries(roles) }),
    ...(secrets.length > 0 && { secrets: Object.fromEntries(secrets) }),
  };
}
