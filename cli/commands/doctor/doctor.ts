import { type CommonOptions, count, type Report } from '../../../lib/commands/format.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { type Check, checkLines, fault, isFault, ok } from '../../../lib/health/check.ts';
import { clusterUid } from '../../../lib/ledger/binding.ts';
import { type Access, openAccess, targetOf } from '../../target/target.ts';
import { strayLeaseChecks } from '../adoption/stray-leases.ts';
import { ledgerChecks, queueChecks, switchedOffChecks } from './aws.ts';
import { clusterChecks } from './cluster.ts';
import { healthChecks, retiredNameChecks } from './drivers.ts';

async function connect(options: CommonOptions): Promise<Access> {
  const access = openAccess(options);
  await clusterUid(access.kube);
  return access;
}

/** Each of the first two checks opens what all later ones need, so a fault in one ends the run. */
async function runChecks(options: CommonOptions): Promise<Check[]> {
  const checks: Check[] = [];
  const failed = (name: string, fix: string) => (error: unknown) =>
    void checks.push({ name, ...fault(errorMessage(error), fix) });
  const access = await connect(options).catch(
    failed('access', 'Check that kubectl works with the same --kubeconfig and --context.'),
  );
  if (!access) return checks;
  checks.push({ name: 'access', ...ok(access.server) });

  const fix = 'Install the Helm chart, or correct its values, or run stowage dev.';
  const target = await targetOf(access).catch(failed('deployment', fix));
  if (!target) return checks;
  const { cluster, deployment, settings } = target;
  const detail = `Cluster "${cluster}" in ${deployment.region}, builtins ${settings.builtins ? 'on' : 'off'}`;
  const rest = await Promise.all([
    ledgerChecks(target),
    ...queueChecks(target),
    ...switchedOffChecks(target),
    ...clusterChecks(target),
    healthChecks(target),
    strayLeaseChecks(target),
    retiredNameChecks(target),
  ]);
  return [...checks, { name: 'deployment', ...ok(detail) }, ...rest.flat()];
}

export async function doctor(options: CommonOptions): Promise<Report> {
  const checks = await runChecks(options);
  const faults = checks.filter(isFault).length;
  return {
    data: { healthy: faults === 0, checks },
    lines: [...checkLines(checks), '', faults > 0 ? `${count(faults, 'fault')} found.` : 'No faults found.'],
    failed: faults > 0,
  };
}
