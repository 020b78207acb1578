import { switchedOff } from '../../../lib/commands/findings.ts';
import type { CommandScope, Explainer } from '../../../lib/commands/hooks.ts';
import { explainer } from '../../../lib/commands/hooks.ts';
import { isEnabled } from '../../../lib/config/schema.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import type { Resource } from '../../../lib/kube/resources.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import { isEnforced, quotasOver, whyLeftAlone } from '../lookup.ts';
import { type QuotaObject, readQuota, resourceQuotas, sharedQuotas } from '../quota.ts';
import { formatList, mask } from '../resource-list.ts';
import { statusIsCurrent } from '../status.ts';
import { enforcementGap, leftToKubernetes } from '../webhook-config/enforce.ts';
import { CONFIGURATION, configurations } from '../webhook-config/rules.ts';
import { chargeOf } from './inspect.ts';
import { formatAmounts } from './tables.ts';

async function explainQuota(
  scope: CommandScope,
  object: QuotaObject,
  resource: Resource<QuotaObject>,
): Promise<string[]> {
  const quota = readQuota(resource, object);
  if (!isEnabled(scope.settings, 'quota')) return switchedOff(scope, 'quota');
  if (!(await isEnforced(scope, quota))) return [`Stowage does not enforce it: ${whyLeftAlone(quota)}`];
  const configuration = await scope.kube.get(configurations, { name: CONFIGURATION });
  const gap = enforcementGap(scope, configuration, quota);
  const left = configuration ? leftToKubernetes(scope, configuration, quota) : [];
  const verdict = statusIsCurrent(quota)
    ? `Stowage enforces it${quota.unknownNames.length > 0 ? ' only in part' : ''}`
    : 'Its status has not caught up with its spec, so it may not be enforced yet';
  return [
    gap ? `Stowage does not enforce it: ${gap}` : verdict,
    ...left.map((name) => `Kubernetes alone limits ${name}, which Stowage may not list`),
    ...(quota.pool ? [`It shares the pool ${quota.pool}, and a member that cannot be reached keeps its share`] : []),
    ...quota.unknownNames.map((name) => `Nothing consumes ${name}, so it is not counted`),
  ];
}

async function chargesOf(scope: CommandScope, claim: Claim): Promise<string[]> {
  const quotas = isEnabled(scope.settings, 'quota') ? await quotasOver(scope, claim.metadata.namespace ?? '') : [];
  const lines = quotas.map(async (quota) => {
    const priced = await chargeOf(scope, quota, claim);
    const charge = priced && formatAmounts(formatList(mask(quota.hard, priced.usage)));
    return charge ? [`${describeKey(quota)} charges it ${[charge, ...priced.undercounts].join('; ')}`] : [];
  });
  return (await Promise.all(lines)).flat();
}

export const explainers: Explainer[] = [
  explainer(claims, (scope, claim) => scope.skipped.or([], 'What the quotas charge it', () => chargesOf(scope, claim))),
  ...[resourceQuotas, sharedQuotas].map((resource) =>
    explainer(resource, (scope, object) => explainQuota(scope, object, resource)),
  ),
];
