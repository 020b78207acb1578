import { switchedOff } from '../../../lib/commands/findings.ts';
import { section } from '../../../lib/commands/format.ts';
import {
  type CommandHooks,
  type CommandScope,
  type Explainer,
  explainer,
  type Subject,
} from '../../../lib/commands/hooks.ts';
import { isEnabled } from '../../../lib/config/schema.ts';
import { errorMessage } from '../../../lib/errors.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { claims, namespaces } from '../../../lib/kube/resources.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import { inScope } from '../evaluators/scopes.ts';
import { allQuotas, enforcedQuotas, isEnforced, whyLeftAlone } from '../lookup.ts';
import { CLAIMS } from '../names.ts';
import { type Quota, type QuotaObject, readQuota, resourceQuotas, sharedQuotas } from '../quota.ts';
import { invalidateCounters } from '../recount/after-restore.ts';
import { formatList, mask } from '../resource-list.ts';
import { statusIsCurrent } from '../status.ts';
import { enforcementGap, leftToKubernetes } from '../webhook-config/enforce.ts';
import { CONFIGURATION, configurations } from '../webhook-config/rules.ts';
import { chargeOf, inspectQuota, inspectQuotas, type QuotaReport } from './inspect.ts';
import { explainToTenant, formatAmounts, type QuotaRoom, quotaSections, reservationTable, withRoom } from './tables.ts';

export { appliedSharedQuotas, resourceQuotas } from '../quota.ts';
export { countQuotas } from './count-quotas.ts';

/** Reads the quotas together, and only after a failure one by one, which costs a request for each. */
function readQuotas(scope: CommandScope, namespace: string | undefined): Promise<QuotaReport[]> {
  const oneByOne = async (): Promise<QuotaReport[]> => {
    const quotas = await (namespace ? enforcedQuotas(scope, namespace) : allQuotas(scope));
    const reports = quotas.map((quota) =>
      scope.skipped.or(undefined, describeKey(quota), () => inspectQuota(scope, quota)),
    );
    return (await Promise.all(reports)).filter((report) => report !== undefined);
  };
  return scope.skipped.or([], 'The quotas', () => inspectQuotas(scope, namespace).catch(oneByOne));
}

/** Returns the quota that the subject is, or those over a namespace or a claim's namespace. */
async function quotasAbout(scope: CommandScope, subject: Subject): Promise<QuotaRoom[]> {
  if (!isEnabled(scope.settings, 'quota')) return [];
  if (subject.kind === claims.kind) return (await inspectQuotas(scope, subject.namespace)).map(withRoom);
  if (subject.kind === namespaces.kind) return (await inspectQuotas(scope, subject.name)).map(withRoom);
  const report = subject.kind.endsWith('Quota') ? await inspectQuota(scope, subject) : undefined;
  return report ? [withRoom(report)] : [];
}

export const hooks: CommandHooks<undefined> = {
  async status(scope, _entries, namespace) {
    const quotas = isEnabled(scope.settings, 'quota') ? await readQuotas(scope, namespace) : [];
    const count = quotas.reduce((sum, quota) => sum + quota.reservations.length, 0);
    return {
      totals: [{ key: 'reservations', label: 'Reservations', count }],
      data: { quotas },
      lines: section('Reservations', reservationTable(quotas)),
    };
  },

  async explain(scope, subject) {
    const quotas = await scope.skipped.or([], 'The quotas', () => quotasAbout(scope, subject));
    return { data: { quotas }, lines: quotaSections(quotas) };
  },

  explainToTenant,
};

/** For `stowage resync`: the ledger may have been restored from a backup, with counters that are too low. */
export async function recountAllQuotas(scope: CommandScope): Promise<void> {
  if (!isEnabled(scope.settings, 'quota')) return;
  try {
    await invalidateCounters(scope, await allQuotas(scope));
  } catch (cause) {
    throw new Error(`the quotas' counters may still be stale: ${errorMessage(cause)}`, { cause });
  }
}

async function explainQuota(scope: CommandScope, quota: Quota): Promise<string[]> {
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
  const quotas = isEnabled(scope.settings, 'quota') ? await enforcedQuotas(scope, claim.metadata.namespace ?? '') : [];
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
    explainer(resource, (scope, object) => explainQuota(scope, readQuota(resource, object))),
  ),
];

export const coversClaim = (quota: QuotaObject, claim: Claim): boolean =>
  inScope(readQuota(resourceQuotas, quota).scopes, CLAIMS, claim);
