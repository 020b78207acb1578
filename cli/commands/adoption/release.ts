import { loadPvSaveCommands } from '../../../functions/pv-save/api.ts';
import {
  type Adoptable,
  deleteCommand,
  holderIdentity,
  leaseKeys,
  qualifiedLeaseName,
  readLeases,
} from '../../../lib/adoption/election.ts';
import { handBack } from '../../../lib/adoption/hand-over.ts';
import { isLeader, readLeadership, whoServes, willLead } from '../../../lib/adoption/leadership.ts';
import { NOT_CONFIRMED, type Report, section } from '../../../lib/commands/format.ts';
import { errorMessage, InputError } from '../../../lib/errors.ts';
import { openToChange, type Target, targetOf } from '../../target/target.ts';
import { adoptableOrRefuse, type HandOverOptions, handOverOf } from './hand-over.ts';
import { findStrayLeases, strayLeaseFix } from './stray-leases.ts';

export const SIDECARS_WOULD_DELETE =
  'Stowage keeps this volume, and a sidecar would delete it. Set its reclaim policy to Retain first';

const PLAN = [
  'Take no new work, and for up to a minute repeat the calls whose result is not known',
  "Wait until Stowage's last calls must have ended",
  'Give up the Leases, so that the sidecars lead again',
];

/** The holderIdentity that this deployment writes in a Lease is kept in the ledger, so a release needs that. */
export async function refuseWithoutLedger(target: Target, driver: Adoptable): Promise<void> {
  await holderIdentity(target).catch((error: unknown) => {
    throw new InputError(
      `cannot read the ledger, table ${target.deployment.table}: ${errorMessage(error)}. ` +
        `To give ${driver.name} back without it, delete both Leases: ${deleteCommand(leaseKeys(driver))}`,
    );
  });
}

async function refuseMissingLeases(target: Target, driver: Adoptable): Promise<never> {
  const leases = await readLeases(target.kube, driver);
  const missing = leaseKeys(driver).filter((_, index) => !leases[index]);
  const strays = await findStrayLeases(target).catch(() => undefined);
  const fix = strays
    ? `${strays.problem}. ${strayLeaseFix(strays)}`
    : `Check drivers.${driver.name}.sidecars.namespace`;
  throw new InputError(`there is no Lease ${missing.map(qualifiedLeaseName).join(', and no Lease ')}. ${fix}`);
}

export async function release(name: string, options: HandOverOptions): Promise<Report> {
  const target = await targetOf(openToChange(options));
  const driver = adoptableOrRefuse(target, name);
  const handOver = handOverOf(target, driver);
  await refuseWithoutLedger(target, driver);
  const leadership = await readLeadership(target, name);
  if (leadership.state === 'no-lease') await refuseMissingLeases(target, driver);
  const status = `${name} is served by ${whoServes(leadership)}.`;
  if (leadership.state === 'another-deployment') throw new InputError(`${status} Only that one can release it`);

  const holdsLeases =
    isLeader(leadership) || willLead(leadership) || leadership.state === 'releasing' || leadership.state === 'unmarked';
  const { keptVolumes } = await loadPvSaveCommands();
  const blockers = holdsLeases ? await target.skipped.or([], 'The PVs', () => keptVolumes(target, name)) : [];
  const report = (released: boolean, uncertain: string[], lines: string[]): Report => ({
    data: { driver: name, released, uncertain, blockers, skipped: target.skipped.notes },
    lines: [...lines, ...target.skipped.lines],
    failed: blockers.length > 0,
  });
  const refusal = [status, ...section(SIDECARS_WOULD_DELETE, blockers), '', 'Refused, and nothing was changed.'];
  if (blockers.length > 0) return report(false, [], refusal);
  if (!options.yes) {
    const uncertain = await handOver.listUncertain();
    return report(false, uncertain, [
      status,
      ...section('Uncertain, and to be finished first', uncertain),
      ...section('It would', holdsLeases ? PLAN : []),
      '',
      NOT_CONFIRMED,
    ]);
  }

  const uncertain = await handBack(handOver);
  const heading = 'Still uncertain. The sidecars finish those whose claim waits; stowage status shows the rest';
  return report(true, uncertain, [`The sidecars may lead ${name}.`, ...section(heading, uncertain)]);
}
