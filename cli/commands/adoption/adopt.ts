import { type Adoptable, leaseName, readLeases, type Sidecar } from '../../../lib/adoption/election.ts';
import { isAdopted, takeOver } from '../../../lib/adoption/hand-over.ts';
import { count, NOT_CONFIRMED, type Report, section, span } from '../../../lib/commands/format.ts';
import { checkLines, isFault } from '../../../lib/health/check.ts';
import { openToChange, targetOf } from '../../target/target.ts';
import { adoptionChecks } from './checks.ts';
import { ebsChecks } from './ebs-checks.ts';
import { adoptableOrRefuse, type HandOverOptions, handOverOf } from './hand-over.ts';
import { sidecarsToReplace } from './sidecar-checks.ts';
import { findUnrecordedCreates } from './unrecorded-creates.ts';

const UNRECORDED =
  'These claims went before Stowage could record them, and csi-provisioner exited during their creates. ' +
  'Delete any volume that has the UID in its name';

function planOf({ name, sidecars: { namespace, failBackAfter } }: Adoptable, sidecars: Sidecar[]): string[] {
  const hasResizer = sidecars.length > 1;
  return [
    `Take the ${hasResizer ? 'Leases' : 'Lease'} ${sidecars.map((sidecar) => `${namespace}/${leaseName(sidecar, name)}`).join(' and ')}`,
    'Wait until their leaders must have stopped. They exit, restart and stand by. That takes about 20 s, in which new work may wait',
    `Serve ${name}. No class, PV, claim or Deployment changes`,
    ...(hasResizer ? [] : ['Expand and modify no volume. A csi-resizer that comes later leads until you adopt again']),
    failBackAfter === 'never'
      ? 'Keep the Leases even if Stowage stops, since failBackAfter is never'
      : `Let the sidecars take over again if Stowage cannot work for ${span(failBackAfter)}`,
  ];
}

export async function adopt(name: string, options: HandOverOptions): Promise<Report> {
  const target = await targetOf(openToChange(options));
  const driver = adoptableOrRefuse(target, name);
  const began = target.clock.now();
  const leases = await readLeases(target.kube, driver);
  const checks = await adoptionChecks(target, driver, leases);
  if (driver.settings.native) checks.push(...(await ebsChecks(target, driver, checks, Boolean(options.yes))));
  const data = { driver: name, checks, plan: planOf(driver, sidecarsToReplace(leases)), adopted: false };
  const lines = checkLines(checks);
  const faults = checks.filter(isFault).length;
  const refusal = `Refused for ${count(faults, 'fault')}, and nothing was changed.`;
  if (faults > 0) return { data, lines: [...lines, '', refusal], failed: true };

  const already = await isAdopted(target, driver);
  if (!already && !options.yes)
    return { data, lines: [...lines, ...section('It would', data.plan), '', NOT_CONFIRMED] };
  if (!already) await takeOver(handOverOf(target, driver));
  const unrecorded = already
    ? []
    : await target.skipped.or([], 'The Events', () => findUnrecordedCreates(target, name, began));
  lines.push(...section(UNRECORDED, unrecorded), ...target.skipped.lines, '');
  lines.push(`Stowage ${already ? 'already ' : ''}serves ${name}. stowage release ${name} --yes gives it back.`);
  return { data: { ...data, adopted: true, unrecorded }, lines };
}
