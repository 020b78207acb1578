import type { Kube } from '../kube/client.ts';
import type { RbacRule } from '../runtime/permissions.ts';

interface Right {
  group: string;
  resource: string;
  subresource?: string;
  verb: string;
  namespace?: string;
}

interface GrantedRule {
  verbs?: string[];
  apiGroups?: string[];
  resources?: string[];
  resourceNames?: string[];
}

/** No right to Secrets is owed: the operator grants those, and a use that lacks one reports it on its object. */
function rightsOf(rule: RbacRule): Right[] {
  if ('secretsIn' in rule) return [];
  const {
    resource: { apiVersion, plural },
    subresource,
    verbs,
    namespace,
  } = rule;
  const group = apiVersion.includes('/') ? apiVersion.replace(/\/.*/, '') : '';
  return verbs.map((verb) => ({ group, resource: plural, subresource, verb, namespace }));
}

const pathOf = ({ resource, subresource }: Right): string => [resource, subresource].filter(Boolean).join('/');
const covers = (names: string[] | undefined, name: string): boolean =>
  Boolean(names?.includes(name) || names?.includes('*'));

const grants = (rule: GrantedRule, right: Right): boolean =>
  !rule.resourceNames?.length &&
  covers(rule.verbs, right.verb) &&
  covers(rule.apiGroups, right.group) &&
  covers(rule.resources, pathOf(right));

async function review<Status>(kube: Kube, kind: string, spec: object): Promise<Status> {
  const apiVersion = 'authorization.k8s.io/v1';
  const path = `/apis/${apiVersion}/${kind.toLowerCase()}s`;
  return (await kube.request<{ status: Status }>({ method: 'POST', path, body: { apiVersion, kind, spec } })).status;
}

/**
 * Returns those of the rules' rights that the caller lacks, as `verb resource`. One request lists what RBAC grants.
 * Another authorizer, such as EKS's access policies, may allow more, so each right that is not listed is asked for.
 */
export async function missingRights(kube: Kube, rules: readonly RbacRule[]): Promise<string[]> {
  const { resourceRules } = await review<{ resourceRules?: GrantedRule[] | null }>(kube, 'SelfSubjectRulesReview', {
    namespace: 'default',
  });
  const unlisted = rules.flatMap(rightsOf).filter((right) => !resourceRules?.some((rule) => grants(rule, right)));
  const asked = unlisted.map(async (right) => {
    const spec = { resourceAttributes: right };
    const { allowed } = await review<{ allowed: boolean }>(kube, 'SelfSubjectAccessReview', spec);
    return allowed ? [] : [`${right.verb} ${pathOf(right)}`];
  });
  return (await Promise.all(asked)).flat();
}
