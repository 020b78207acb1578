import { CLOSED_CLASS, loadPvSaveCommands } from '../../../functions/pv-save/api.ts';
import { IN_TREE_EBS } from '../../../lib/backends/migration.ts';
import { servedBy } from '../../../lib/commands/findings.ts';
import { type CommandScope, isOperator } from '../../../lib/commands/hooks.ts';
import { EBS_DRIVER } from '../../../lib/config/driver.ts';
import { storageClassOf } from '../../../lib/kube/claims.ts';
import type { StorageClass } from '../../../lib/kube/objects.ts';
import { claims, storageClasses } from '../../../lib/kube/resources.ts';
import { type KindExplainer, surveyClaims } from './survey.ts';

function describeClass({ metadata, reclaimPolicy, volumeBindingMode, allowVolumeExpansion }: StorageClass): string[] {
  const closedBecause = metadata.annotations?.[CLOSED_CLASS];
  return [
    `Its reclaim policy is ${reclaimPolicy}, its binding mode ${volumeBindingMode}, and its claims ${allowVolumeExpansion ? 'can' : 'cannot'} grow`,
    ...(closedBecause ? [`It is closed: ${closedBecause}`] : []),
  ];
}

async function readProblems(target: CommandScope, driver: string, name: string): Promise<string[]> {
  const native = target.settings.drivers.get(driver)?.native;
  const backend = native ? await target.backend(driver) : undefined;
  const scope = { kube: target.kube, driver, checkParameters: backend?.checkParameters?.bind(backend) };
  const problems = await (await loadPvSaveCommands()).classProblems(scope);
  return problems.filter((problem) => problem.startsWith(`${storageClasses.kind} ${name}:`));
}

async function aboutDriver(target: CommandScope, { provisioner, metadata }: StorageClass): Promise<string[]> {
  const driver = provisioner === IN_TREE_EBS ? EBS_DRIVER : provisioner;
  if (!target.settings.drivers.has(driver)) return [`Its provisioner ${provisioner} is not one of Stowage's drivers`];
  return [
    `Its provisioner ${provisioner} is one of Stowage's drivers`,
    ...(await target.skipped.or([], 'Who serves its driver', () => servedBy(target, driver))),
    ...(await target.skipped.or([], 'Its parameters', () => readProblems(target, driver, metadata.name))),
  ];
}

export const storageClassExplainer: KindExplainer<StorageClass> = {
  resource: { ...storageClasses, shortName: 'sc' },
  async survey(target, storageClass) {
    const { name } = storageClass.metadata;
    if (!isOperator(target)) return { findings: describeClass(storageClass), related: [] };
    const own = await target.kube.listAs(claims, {}, (claim) => (storageClassOf(claim) === name ? claim : undefined));
    const { findings, related } = await surveyClaims(target, own);
    return {
      findings: [...(await aboutDriver(target, storageClass)), ...describeClass(storageClass), ...findings],
      related,
    };
  },
};
