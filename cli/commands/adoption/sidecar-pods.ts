import { HOLDER_PREFIX, leaseName, SIDECARS, type Sidecar, type SidecarLease } from '../../../lib/adoption/election.ts';
import { type ContainerRun, runOf } from '../../../lib/adoption/last-leader.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { isTerminating, type Pod } from '../../../lib/kube/objects.ts';
import { pods } from '../../../lib/kube/resources.ts';
import { type Flags, flagsOf } from './flags.ts';

type Container = Pod['spec']['containers'][number];

export interface SidecarContainer {
  sidecar: Sidecar;
  pod: Pod;
  container: string;
  flags: Flags;
}

const runs = ({ name, image = '', command = [] }: Container, program: string): boolean =>
  [name, image, command[0] ?? ''].some(
    (text) => text.includes(program) || text.includes(program.replace('csi-', 'external-')),
  );

const dashed = (name: string | undefined): string | undefined => name?.replace(/[^a-zA-Z0-9-]/g, '-');

/** A sidecar's holderIdentity is its host's name, with dashes for all other punctuation. */
function isHolder({ metadata, spec }: Pod, lease: SidecarLease | undefined): boolean {
  const host = spec.hostNetwork ? spec.nodeName : (spec.hostname ?? metadata.name);
  return host !== undefined && dashed(host) === dashed(lease?.spec?.holderIdentity);
}

/** A csi-provisioner's holderIdentity may instead be `<time>-<number>-<driver>`, which says nothing of its host. */
function namesHost(lease: SidecarLease | undefined): boolean {
  const holder = lease?.spec?.holderIdentity ?? '';
  return holder !== '' && !holder.startsWith(HOLDER_PREFIX) && !/^\d{13}-\d+-/.test(holder);
}

const workloadOf = ({ metadata }: Pod): string => metadata.ownerReferences?.[0]?.name ?? metadata.name;

/** The pods of AWS's drivers never give the driver's name: `efs.csi.aws.com` shows only as the image `aws-efs-csi-driver`. */
function mentions(pod: Pod, driver: string): boolean {
  const text = JSON.stringify(pod);
  const names = [driver, driver.replace(/^(\w+)\.csi\.aws\.com$/, 'aws-$1-csi-driver')];
  return names.some((name) => text.includes(name));
}

/**
 * Finds a driver's sidecars among the pods of their namespace, which may have other drivers' too. The Lease names the
 * leader. Failing that, the pods are the driver's if they mention it, or if the Lease names no host and no other
 * workload runs such a sidecar.
 */
export function findReplicas(
  all: readonly Pod[],
  driver: string,
  sidecar: Sidecar,
  lease: SidecarLease | undefined,
): SidecarContainer[] {
  const candidates = all.flatMap((pod) =>
    pod.spec.containers
      .filter((container) => runs(container, sidecar.program))
      .map((container) => ({ sidecar, pod, container: container.name, flags: flagsOf(container) })),
  );
  const alone = !namesHost(lease) && new Set(candidates.map(({ pod }) => workloadOf(pod))).size === 1;
  const named = candidates.filter(({ pod }) => isHolder(pod, lease));
  return named.length > 0 ? named : candidates.filter(({ pod }) => alone || mentions(pod, driver));
}

export const hasSidecar = ({ spec }: Pod, { program }: Sidecar): boolean =>
  spec.containers.some((container) => runs(container, program));

export interface EbsPlugin {
  pod: Pod;
  image?: string;
  flags: Flags;
}

/** The EBS CSI driver's own container in each of these pods that has one. */
export const ebsPlugins = (all: readonly Pod[]): EbsPlugin[] =>
  all.flatMap((pod) => {
    const plugin = pod.spec.containers.find(
      ({ name, image }) => name === 'ebs-plugin' || /aws-ebs-csi-driver[:@]/.test(image ?? ''),
    );
    return plugin ? { pod, image: plugin.image, flags: flagsOf(plugin) } : [];
  });

/**
 * Returns the running containers, one of which holds the Lease. It returns none if the Lease names another host, or if a
 * replica has stopped or started since the last renewal: that one may have been the leader, and then no other will exit.
 */
export function findLeader(all: readonly Pod[], driver: string, lease: SidecarLease): ContainerRun[] {
  const sidecar = SIDECARS.find((each) => leaseName(each, driver) === lease.metadata.name);
  const replicas = (sidecar ? findReplicas(all, driver, sidecar, lease) : []).filter(
    ({ pod }) => !namesHost(lease) || isHolder(pod, lease),
  );
  const renewedAt = Date.parse(lease.spec?.renewTime ?? '');
  const runs = replicas.flatMap(({ pod, container }) => runOf(pod, container, renewedAt) ?? []);
  return runs.length === replicas.length ? runs : [];
}

/** An evicted pod stays, with its old image and flags, until it is collected. It never leads again. */
const mayLead = (pod: Pod): boolean =>
  !isTerminating(pod) && !['Failed', 'Succeeded'].includes(pod.status?.phase ?? '');

export const readSidecarPods = (kube: Kube, namespace: string): Promise<readonly Pod[]> =>
  kube.listAs(pods, { namespace }, (pod) =>
    mayLead(pod) && pod.spec.containers.some((each) => SIDECARS.some(({ program }) => runs(each, program)))
      ? pod
      : undefined,
  );
