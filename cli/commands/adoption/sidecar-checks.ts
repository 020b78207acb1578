import { type DriverScope, loadPvSaveCommands } from '../../../functions/pv-save/api.ts';
import {
  deleteCommand,
  isUnattended,
  leaseName,
  qualifiedLeaseName,
  rivalOf,
  SIDECARS,
  type Sidecar,
  type SidecarLease,
  sidecarsOf,
} from '../../../lib/adoption/election.ts';
import { outlastsAnyWait } from '../../../lib/adoption/patches.ts';
import type { DriverSettings } from '../../../lib/config/driver.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { type Check, type CheckResult, fault, ok, warning } from '../../../lib/health/check.ts';
import type { Pod } from '../../../lib/kube/objects.ts';
import { listNames } from '../../../lib/list-names.ts';
import { checkEbsVersion } from './ebs-version.ts';
import { type FlagFindings, flagsOf, isTrue, judgeEbsFlags, judgeFlags } from './flags.ts';
import { ebsPluginOf, findSidecar, hasSidecar, readSidecarPods, type SidecarContainer } from './sidecar-pods.ts';

/** What the checks know of a driver. `stowage audit` makes them with nothing installed, and so without settings. */
export interface Candidate extends DriverScope {
  namespace: string;
  leases: (SidecarLease | undefined)[];
  /** This deployment's name in a Lease. */
  holder: string;
  settings?: DriverSettings;
  /** Set for native EBS. */
  clusterId?: string;
}

/** A check that cannot be made does not block. */
export const unlessUnreadable = async (name: string, run: () => Promise<CheckResult>): Promise<Check> => ({
  name,
  ...(await run().catch((error: unknown) => warning(`It could not be checked: ${errorMessage(error)}`))),
});

/** The sidecars whose Leases an adoption would take. */
export const sidecarsToReplace = ([, resizer]: Candidate['leases']): Sidecar[] => sidecarsOf(!resizer);

function checkLeases(
  { driver, namespace, leases, holder }: Candidate,
  found: SidecarContainer[],
  now: number,
): CheckResult {
  const names = SIDECARS.map((sidecar) => `${namespace}/${leaseName(sidecar, driver)}`);
  // Another driver's csi-resizer may run in the namespace, so only one beside this csi-provisioner counts.
  const lacksLease = !leases[0] || (!leases[1] && found.some(({ pod }) => hasSidecar(pod, SIDECARS[1])));
  if (lacksLease) {
    const missing = names.filter((_, index) => !leases[index]);
    const fix = `Check drivers.${driver}.sidecars.namespace, and that the driver's csi-provisioner, and its csi-resizer if it has one, run with --leader-election.`;
    return fault(`There is no Lease ${missing.join(', and no Lease ')}`, fix);
  }
  const rival = leases.map((lease) => rivalOf(lease, holder)).find(Boolean);
  if (rival) {
    return fault(
      `Another Stowage deployment, ${rival}, holds the Leases`,
      'Run stowage release for that deployment. If it is gone for good, delete the Leases.',
    );
  }
  const endless = leases.filter((lease) => lease !== undefined).filter((lease) => outlastsAnyWait(lease, holder));
  if (endless.length > 0) {
    const causes = endless.map(
      ({ metadata, spec }) =>
        `${qualifiedLeaseName(metadata)} is held by ${spec?.holderIdentity} for ${spec?.leaseDurationSeconds} s`,
    );
    return fault(
      `${causes.join(', and ')}, which is too long to wait for. Its holder may have been edited by hand`,
      `Let the sidecar make it anew, and then adopt: ${deleteCommand(endless.map(({ metadata }) => metadata))}`,
    );
  }
  const idle = leases.flatMap((lease, index) => (lease && isUnattended(lease, now) ? (names[index] ?? []) : []));
  if (idle.length > 0)
    return warning(
      `Nobody renews ${idle.join(' or ')}`,
      'Without a sidecar that stands by, a fail-back has nobody to go to.',
    );
  const states = leases.map((lease, index) =>
    lease ? `${names[index]} is held by ${lease.spec?.holderIdentity || 'nobody'}` : 'and no csi-resizer has one',
  );
  return ok(states.join(', '));
}

function checkElection(found: SidecarContainer[]): CheckResult {
  const without = found.filter(
    ({ flags }) => !isTrue(flags.get('leader-election')) && !flags.get('leader-election')?.includes('$('),
  );
  if (without.length === 0) return ok('The sidecars act only while they hold their Leases');
  const names = without.map(({ sidecar, pod }) => `${sidecar.program} in the pod ${pod.metadata.name}`);
  return fault(
    `${names.join(' and ')} would go on beside Stowage: there is no --leader-election`,
    'Add --leader-election.',
  );
}

const inPod = ({ metadata }: Pod, { faults, warnings }: FlagFindings): FlagFindings => ({
  faults: faults.map((each) => `${each} (pod ${metadata.name})`),
  warnings,
});

/** Any replica may lead after a fail-back, and during a rollout they differ. This gives the findings of the worst. */
function judgeEbsReplicas({ settings, clusterId }: Candidate, all: readonly Pod[]): FlagFindings[] {
  if (!settings || clusterId === undefined) return [];
  const findings = all.flatMap((pod) => {
    const plugin = ebsPluginOf(pod);
    return plugin ? [inPod(pod, judgeEbsFlags(flagsOf(plugin), clusterId, settings))] : [];
  });
  return findings
    .toSorted((a, b) => b.faults.length - a.faults.length || b.warnings.length - a.warnings.length)
    .slice(0, 1);
}

function checkFlags(candidate: Candidate, found: SidecarContainer[], all: readonly Pod[]): CheckResult {
  const { driver, settings } = candidate;
  const findings = found.map(({ sidecar, pod, flags }) => inPod(pod, judgeFlags(sidecar, flags, settings)));
  findings.push(...judgeEbsReplicas(candidate, all));
  if (found[0]?.pod.spec.containers.some(({ name }) => name === 'volumemodifier')) {
    findings.push({
      faults: [],
      warnings: ['volumemodifier stands by with csi-resizer, so changes made through annotations will wait'],
    });
  }
  const [faults, warnings] = [findings.flatMap((each) => each.faults), findings.flatMap((each) => each.warnings)];
  const fix = `Make the settings under drivers.${driver} agree, and deploy. docs/reference/settings.md has each flag's counterpart.`;
  if (faults.length > 0) return fault([...faults, ...warnings].join('; '), fix);
  return warnings.length > 0 ? warning(warnings.join('; '), fix) : ok('Each has its counterpart');
}

async function sidecarChecks(candidate: Candidate): Promise<Check[]> {
  const { kube, driver, namespace, leases } = candidate;
  const sidecars = sidecarsToReplace(leases);
  const reading = readSidecarPods(kube, namespace);
  const found = reading.then((all) =>
    sidecars.flatMap((sidecar, index) => findSidecar(all, driver, sidecar, leases[index]) ?? []),
  );
  const judged = async (
    judge: (containers: SidecarContainer[], all: readonly Pod[]) => CheckResult,
  ): Promise<CheckResult> => {
    const containers = await found;
    const result = judge(containers, await reading);
    const unseen = sidecars.filter((sidecar) => !containers.some((each) => each.sidecar === sidecar));
    if (result.result !== 'ok' || unseen.length === 0) return result;
    return warning(
      `It could not be checked: no pod in ${namespace} is seen to run the driver's ${unseen.map(({ program }) => program).join(' or ')}`,
    );
  };
  const isNative = candidate.checkParameters !== undefined;
  return Promise.all([
    { name: 'Leases', ...checkLeases(candidate, await found.catch(() => []), Date.now()) },
    unlessUnreadable('leader election', () => judged(checkElection)),
    unlessUnreadable('sidecar flags', () => judged((containers, all) => checkFlags(candidate, containers, all))),
    ...(isNative ? [unlessUnreadable('driver version', async () => checkEbsVersion(await reading, namespace))] : []),
  ]);
}

async function checkClasses(candidate: Candidate): Promise<CheckResult> {
  const problems = await (await loadPvSaveCommands()).classProblems(candidate);
  return problems.length > 0
    ? fault(listNames(problems, 20), 'Replace or delete these classes.')
    : ok('Stowage reads every parameter');
}

/** The checks that need only GETs from the cluster. */
export async function candidateChecks(candidate: Candidate): Promise<Check[]> {
  const [sidecars, classes] = await Promise.all([
    sidecarChecks(candidate),
    unlessUnreadable('classes', () => checkClasses(candidate)),
  ]);
  return [...sidecars, classes];
}
