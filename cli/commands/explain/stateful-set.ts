import type { V1StatefulSet } from '@kubernetes/client-node';
import { given } from '../../../lib/commands/format.ts';
import type { TenantScope } from '../../../lib/commands/hooks.ts';
import { isDefaultClass, storageClassOf } from '../../../lib/kube/claims.ts';
import type { Claim, Stored } from '../../../lib/kube/objects.ts';
import { claims, resource, storageClasses } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import { type KindExplainer, type Survey, subjectOf, surveyClaims } from './survey.ts';

type StatefulSet = Stored<V1StatefulSet>;

async function survey(scope: TenantScope, set: StatefulSet): Promise<Survey> {
  const { metadata, spec, status } = set;
  const { namespace } = metadata;
  const { replicas = 1, ordinals: { start = 0 } = {}, volumeClaimTemplates = [] } = spec ?? {};
  const prefixes = volumeClaimTemplates.map((template) => `${template.metadata?.name}-${metadata.name}-`);
  const indexOf = ({ metadata: { name } }: Claim): number | undefined => {
    const suffix = prefixes
      .map((prefix) => (name.startsWith(prefix) ? name.slice(prefix.length) : ''))
      .find((rest) => /^\d+$/.test(rest));
    return suffix === undefined ? undefined : Number(suffix) - start;
  };
  const own = (await scope.kube.list(claims, { namespace })).filter((claim) => indexOf(claim) !== undefined);
  const isCurrent = (index = 0): boolean => index >= 0 && index < replicas;
  const { inUse = [], left = [] } = Object.groupBy(own, (claim) => (isCurrent(indexOf(claim)) ? 'inUse' : 'left'));
  const current = await surveyClaims(scope, inUse);

  // The controller stops at the first claim that it cannot make, so only that one says why.
  const names = new Set(own.map((claim) => claim.metadata.name));
  const missing = Array.from({ length: Math.min(replicas, own.length + 1) }, (_, index) => start + index)
    .flatMap((ordinal) => prefixes.map((prefix) => `${prefix}${ordinal}`))
    .find((name) => !names.has(name));
  const named = (spec?.template.spec?.volumes ?? []).flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []);
  return {
    findings: given([
      `${status?.readyReplicas ?? 0} of its ${replicas} pods are ready`,
      ...current.findings,
      left.length > 0 &&
        `Left from ordinals that it no longer has: ${listNames(left.map((each) => each.metadata.name))}`,
      ...(await scope.skipped.or([], "Its templates' classes", () => classProblems(scope, set))),
    ]),
    related: [...current.related, ...given([missing, ...named]).map((name) => subjectOf(claims, { namespace, name }))],
  };
}

async function classProblem({ kube }: TenantScope, template: Claim): Promise<string | undefined> {
  const name = storageClassOf(template);
  if (name)
    return (await kube.get(storageClasses, { name }))
      ? undefined
      : `names the StorageClass ${name}, which does not exist`;
  if (template.spec.storageClassName === '') return 'asks for no StorageClass, so its claims bind only to existing PVs';
  const hasDefault = (await kube.list(storageClasses)).some(isDefaultClass);
  return hasDefault ? undefined : 'names no StorageClass, and the cluster has no default one';
}

/** Problems with the templates' StorageClasses. A claim that does not exist yet has no Events that would show them. */
async function classProblems(target: TenantScope, { spec }: StatefulSet): Promise<string[]> {
  const findings = (spec?.volumeClaimTemplates ?? []).map(async (template) => {
    const problem = await classProblem(target, template as Claim);
    return problem ? [`Its claim template ${template.metadata?.name} ${problem}`] : [];
  });
  return (await Promise.all(findings)).flat();
}

export const statefulSetExplainer: KindExplainer<StatefulSet> = {
  resource: resource('apps/v1', 'StatefulSet', 'statefulsets', { shortName: 'sts', namespaced: true }),
  survey,
};
