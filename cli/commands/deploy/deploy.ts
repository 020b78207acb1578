import { InputError } from '../../../lib/errors.ts';
import { isFault } from '../../../lib/health/check.ts';
import { ownVersion } from '../../../lib/package-file.ts';
import { deleteStack, readAccount, readStack } from './aws-stack.ts';
import { build, writeOutput } from './build.ts';
import { valuesPath, valuesText } from './chart-values.ts';
import { describeResult } from './checks/result.ts';
import { runChecks } from './checks/run.ts';
import { checkSwitchedOff } from './checks/switch-off.ts';
import type { PackageFlags } from './commands.ts';
import { nextSteps } from './next-steps.ts';
import { installOsls, runOsls } from './osls.ts';
import { describeSources, readPlan } from './plan.ts';

export async function deployStack(flags: PackageFlags): Promise<void> {
  const plan = readPlan(flags);
  console.error(describeSources(plan));
  const account = await readAccount(plan);
  console.error(`Stack ${plan.stackName} in ${plan.region}, account ${account}`);
  const stack = await readStack(plan);
  const findings = (
    await Promise.all([runChecks(plan, account, stack), checkSwitchedOff(plan, stack, flags.context)])
  ).flat();
  for (const finding of findings)
    console.error(describeResult(flags.skipChecks ? { ...finding, result: 'warning' } : finding));
  if (!flags.skipChecks && findings.some(isFault)) {
    throw new InputError('nothing was created or changed. If a check is mistaken, add --skip-checks');
  }

  // Such a stack holds nothing, and CloudFormation lets it be deleted but not updated.
  const isEmpty = stack?.StackStatus === 'ROLLBACK_COMPLETE';
  if (flags.dryRun) {
    const change = isEmpty ? 'delete and create again' : stack ? 'update' : 'create';
    const clusters = [...plan.config.clusters.keys()].join(', ');
    console.log(`This would ${change} the stack ${plan.stackName}, with Stowage ${ownVersion()} for: ${clusters}.`);
    console.log('Dry run, nothing was changed.');
    return;
  }

  // Before anything in the account changes, since the fetch can fail.
  await installOsls();
  await build(plan);
  if (isEmpty) {
    console.error(`Deleting ${plan.stackName}, which a failed first deploy left empty`);
    await deleteStack(plan, stack);
  }
  await runOsls(['deploy', '--verbose'], plan, plan.directory);

  for (const cluster of plan.config.clusters.keys()) {
    await writeOutput(plan.directory, valuesPath(cluster), valuesText(plan, cluster, account));
  }
  const version = ownVersion();
  console.log(nextSteps(plan, { accountId: account, version, isUpgrade: stack?.holdsLedger ?? false }).join('\n'));
}
