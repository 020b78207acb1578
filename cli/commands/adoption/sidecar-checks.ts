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
import {
  type Check,
  type CheckResult,
  checkOrWarn,
  fault,
  isFault,
  ok,
  warning,
  worstFirst,
} from '../../../lib/health/check.ts';
import type { Pod } from '../../../lib/kube/objects.ts';
import { listNames } from '../../../lib/list-names.ts';
import { checkEbsVersion } from './ebs-version.ts';
import { isTrue, isUnresolved, judgeEbsFlags, judgeFlags } from './flags.ts';
import { ebsPlugins, findReplicas, hasSidecar, readSidecarPods, type SidecarContainer } from './sidecar-pods.ts';

/** A driver that could be adopted. It has no settings if `stowage audit` asks where Stowage is not installed. */
export interface Candidate extends DriverScope {
  namespace: string;
  leases: (SidecarLease | undefined)[];
  /** The holderIdentity that this deployment writes in a Lease. */
  holder: string;
  settings?: DriverSettings;
  /** Set for native EBS. */
  clusterId?: string;
}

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
    ({ flags }) => !isTrue(flags.get('leader-election')) && !isUnresolved(flags.get('leader-election')),
  );
  if (without.length === 0) return ok('The sidecars act only while they hold their Leases');
  const names = without.map(({ sidecar, pod }) => `${sidecar.program} in the pod ${pod.metadata.name}`);
  return fault(
    `${names.join(' and ')} would go on beside Stowage: there is no --leader-election`,
    'Add --leader-election.',
  );
}

const inPod = ({ metadata }: Pod, results: CheckResult[]): CheckResult[] =>
  results.map((each) => (isFault(each) ? fault(`${each.detail} (pod ${metadata.name})`) : each));

/** Returns the results of the worst replica: any may lead after a fail-back, and during a rollout they differ. */
function judgeEbsReplicas({ settings, clusterId }: Candidate, all: readonly Pod[]): CheckResult[] {
  if (!settings || clusterId === undefined) return [];
  const replicas = ebsPlugins(all).map(({ pod, flags }) => inPod(pod, judgeEbsFlags(flags, clusterId, settings)));
  return (
    replicas.toSorted((a, b) => b.filter(isFault).length - a.filter(isFault).length || b.length - a.length)[0] ?? []
  );
}

function checkFlags(candidate: Candidate, found: SidecarContainer[], all: readonly Pod[]): CheckResult {
  const { driver, settings } = candidate;
  const results = found.flatMap(({ sidecar, pod, flags }) => inPod(pod, judgeFlags(sidecar, flags, settings)));
  results.push(...judgeEbsReplicas(candidate, all));
  if (found[0]?.pod.spec.containers.some(({ name }) => name === 'volumemodifier'))
    results.push(warning('volumemodifier stands by with csi-resizer, so changes made through annotations will wait'));
  if (results.length === 0) return ok('Each has its counterpart');
  const details = worstFirst(results).map(({ detail }) => detail);
  const fix = `Make the settings under drivers.${driver} agree, and deploy. docs/reference/settings.md has each flag's counterpart.`;
  return (results.some(isFault) ? fault : warning)(details.join('; '), fix);
}

async function checkClasses(candidate: Candidate): Promise<CheckResult> {
  const problems = await (await loadPvSaveCommands()).classProblems(candidate);
  return problems.length > 0
    ? fault(listNames(problems, 20), 'Replace or delete these classes.')
    : ok('Stowage reads every parameter');
}

/** The checks that only read the cluster, which `stowage audit` makes too. */
export async function candidateChecks(candidate: Candidate): Promise<Check[]> {
  const { kube, driver, namespace, leases } = candidate;
  const sidecars = sidecarsToReplace(leases);
  const podsRead = readSidecarPods(kube, namespace);
  const found = podsRead.then((all) =>
    sidecars.flatMap((sidecar, index) => findReplicas(all, driver, sidecar, leases[index]).slice(0, 1)),
  );
  const checkPods = async (
    judge: (containers: SidecarContainer[], all: readonly Pod[]) => CheckResult,
  ): Promise<CheckResult> => {
    const containers = await found;
    const result = judge(containers, await podsRead);
    const unseen = sidecars.filter((sidecar) => !containers.some((each) => each.sidecar === sidecar));
    if (result.result !== 'ok' || unseen.length === 0) return result;
    return warning(
      `It could not be checked: no pod in ${namespace} is seen to run the driver's ${unseen.map(({ program }) => program).join(' or ')}`,
    );
  };
  const isNative = candidate.checkParameters !== undefined;
  return Promise.all([
    { name: 'Leases', ...checkLeases(candidate, await found.catch(() => []), Date.now()) },
    checkOrWarn('leader election', () => checkPods(checkElection)),
    checkOrWarn('sidecar flags', () => checkPods((containers, all) => checkFlags(candidate, containers, all))),
    ...(isNative ? [checkOrWarn('driver version', async () => checkEbsVersion(await podsRead, namespace))] : []),
    checkOrWarn('classes', () => checkClasses(candidate)),
  ]);
}
