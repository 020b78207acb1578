import type { SidecarLease } from '../../../lib/adoption/election.ts';
import { expiryOf, HOLDER_PREFIX, leaseName, SIDECARS, sidecarLeases } from '../../../lib/adoption/election.ts';
import { leadershipStateOf, whoServes } from '../../../lib/adoption/leadership.ts';
import { EBS_DRIVER } from '../../../lib/config/driver.ts';
import { errorMessage } from '../../../lib/errors.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { candidateChecks } from '../adoption/sidecar-checks.ts';
import { countByCheck } from './checks/check.ts';
import type { CheckedFinding } from './checks/index.ts';
import type { Inventory } from './inventory.ts';
import type { Site } from './read/site.ts';
import type { FixCommands } from './remedy.ts';
import type { Advice, CheckName } from './report.ts';

/** The findings that Stowage prevents for the volumes of a driver that it serves. */
const PREVENTABLE: CheckName[] = ['leaked-volume', 'false-status', 'shared-volume'];

interface AdoptionScope {
  kube: Kube;
  site: Site;
  fixes: FixCommands;
}

/** The drivers that the classes name, without Kubernetes' own plugins, which have no sidecars. */
export const driversOf = ({ classes }: Inventory): string[] =>
  [...new Set(classes?.values().map(({ driver }) => driver))].filter((driver) => !driver.startsWith('kubernetes.io/'));

function describePrevented(driver: string, found: CheckedFinding[]): string {
  const own = found.filter(
    (each) => each.driver === driver && each.severity !== 'info' && PREVENTABLE.includes(each.check),
  );
  if (own.length === 0) return 'None of these findings is one that Stowage prevents';
  return `Stowage guards against these findings, unless they were made by hand: ${countByCheck(own)}`;
}

function installFirst({ installation, mayBeInstalled }: Site): string {
  if (installation) return '';
  return mayBeInstalled
    ? '. If Stowage is not installed, install it first'
    : '. Stowage is not installed: install it first';
}

function describeHeld(leases: (SidecarLease | undefined)[], holder: string): string {
  const state = leadershipStateOf(leases, holder);
  if (state !== 'serving') return `It is served by ${whoServes({ state })}`;
  const hasLapsed = leases.some((lease) => lease && expiryOf(lease) < Date.now());
  return hasLapsed ? `It is served by ${whoServes({ state: 'lapsed' })}` : 'Stowage has adopted it';
}

/** `isDone`: there is nothing to adopt, since Stowage serves the driver or holds a Lease of it. */
async function describeAdoption(
  { kube, site }: AdoptionScope,
  driver: string,
): Promise<{ text: string; isDone?: boolean }> {
  const settings = site.installation?.settings.drivers.get(driver);
  if (settings && !settings.sidecars) return { text: 'Stowage serves it', isDone: true };
  const named = await Promise.all(
    SIDECARS.map((sidecar) =>
      kube.list(sidecarLeases, { fieldSelector: `metadata.name=${leaseName(sidecar, driver)}` }),
    ),
  );
  // A driver that has moved leaves its old Leases behind.
  const [newest] = named.flat().toSorted((a, b) => expiryOf(b) - expiryOf(a));
  const namespace = settings?.sidecars?.namespace ?? newest?.metadata.namespace ?? 'kube-system';
  const leases = named.map((all) => all.find(({ metadata }) => metadata.namespace === namespace));
  const holder = leases.map((lease) => lease?.spec?.holderIdentity).find((name) => name?.startsWith(HOLDER_PREFIX));
  if (holder) return { text: describeHeld(leases, holder), isDone: true };

  const isNative = settings?.native ?? driver === EBS_DRIVER;
  const { checkParameters } = isNative ? await import('../../../lib/backends/ebs/check-parameters.ts') : {};
  const checks = await candidateChecks({ kube, driver, namespace, leases, holder: '', settings, checkParameters });
  const details = (result: string): string =>
    [...new Set(checks.flatMap((each) => (each.result === result ? each.detail : [])))].join('; ');
  if (details('fault')) return { text: `stowage adopt would refuse: ${details('fault')}` };
  const warnings = details('warning') && `, with warnings: ${details('warning')}`;
  return { text: `stowage adopt would pass, once Stowage can reach the driver${warnings}` };
}

/** One piece of advice for each driver, or a note on why there is none. */
export async function adviseAdoption(
  scope: AdoptionScope,
  drivers: string[],
  found: CheckedFinding[],
): Promise<{ advice: Advice[]; notes: string[] }> {
  const advice: Advice[] = [];
  const notes: string[] = [];
  for (const driver of drivers) {
    try {
      const { text, isDone } = await describeAdoption(scope, driver);
      advice.push({
        topic: 'adoption',
        driver,
        message: `${text}${isDone ? '' : installFirst(scope.site)}. ${describePrevented(driver, found)}`,
        command: isDone ? scope.fixes.stowage('status') : scope.fixes.stowage('adopt', driver),
      });
    } catch (error) {
      notes.push(`It is not known whether Stowage could adopt ${driver}: ${errorMessage(error)}`);
    }
  }
  return { advice, notes };
}
