import { type CommonOptions, count, type Report } from '../../../lib/commands/format.ts';
import { type Check, check, checkLines, ok } from '../../../lib/health/check.ts';
import { clusterUid } from '../../../lib/ledger/binding.ts';
import { type Access, openAccess, type Target, targetOf } from '../../target/target.ts';
import { strayLeaseChecks } from '../adoption/stray-leases.ts';
import { ledgerChecks, queueChecks, switchedOffChecks } from './aws.ts';
import { clusterChecks } from './cluster.ts';
import { retiredNameChecks } from './retired-name.ts';

async function runChecks(options: CommonOptions): Promise<Check[]> {
  let access: Access | undefined;
  let target: Target | undefined;
  const reached = await check(
    'access',
    'Check that kubectl works with the same --kubeconfig and --context.',
    async () => {
      const opened = openAccess(options);
      await clusterUid(opened.kube);
      access = opened;
      return ok(opened.server);
    },
  );
  if (!access) return [reached];
  const opened = access;
  const found = await check(
    'deployment',
    'Install the Helm chart, or correct its values, or run stowage dev.',
    async () => {
      target = await targetOf(opened);
      return ok(
        `Cluster "${target.cluster}" in ${target.deployment.region}, builtins ${target.settings.builtins ? 'on' : 'off'}`,
      );
    },
  );
  if (!target) return [reached, found];
  const rest = await Promise.all([
    ledgerChecks(target),
    ...queueChecks(target),
    ...switchedOffChecks(target),
    ...clusterChecks(target),
    strayLeaseChecks(target),
    retiredNameChecks(target),
  ]);
  return [reached, found, ...rest.flat()];
}

export async function doctor(options: CommonOptions): Promise<Report> {
  const checks = await runChecks(options);
  const faults = checks.filter(({ result }) => result === 'fault').length;
  return {
    data: { healthy: faults === 0, checks },
    lines: [...checkLines(checks), '', faults > 0 ? `${count(faults, 'fault')} found.` : 'No faults found.'],
    failed: faults > 0,
  };
}
