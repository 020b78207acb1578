import { MINUTE, SECOND } from '../clock.ts';
import { errorMessage, InputError } from '../errors.ts';
import type { MergePatch } from '../kube/client.ts';
import type { Cluster } from '../runtime/ports.ts';
import {
  type Adoptable,
  heldAdoptionOf,
  holderIdentity,
  isHeldBy,
  leaseName,
  readLeases,
  rivalOf,
  SIDECARS,
  type SidecarLease,
  sidecarLeases,
} from './election.ts';
import { type ContainerRun, describeRuns, leaderStillRuns } from './last-leader.ts';
import { callWindow, type DriverLeadership, isLeader, readLeadership, whoServes } from './leadership.ts';
import { released, releasing, taking, vacating, waitBeforeVacating, waitForLeader } from './patches.ts';
import { enqueueRenewals, type Sender } from './renew.ts';

/**
 * How long `adopt` waits beyond the last leaders' time to stop. A lost renewal is sent again several times within it.
 */
const ADOPTION_TIMEOUT = MINUTE;
const FINISHING_TIMEOUT = MINUTE;
const POLL = SECOND;
const ASK_AGAIN = 10 * SECOND;

/**
 * What `adopt` and `release` need for one driver. Every step may be repeated, so a command that died can be run again.
 */
export interface HandOver {
  cluster: Cluster & Sender;
  driver: Adoptable;
  /** Ends the backoffs, and enqueues all that has work. */
  enqueueAll(): Promise<unknown>;
  /** Names Stowage's calls to this driver whose result is not known. */
  listUncertain(): Promise<string[]>;
  /** Reads the sidecars' pods. The returned function gives the containers that may be a Lease's holder. */
  findLeaders?(): Promise<(lease: SidecarLease) => ContainerRun[]>;
  progress(message: string): void;
}

type LeaseChange = (lease: SidecarLease, holder: string) => MergePatch | undefined;

/** Returns the Leases that exist, as they then are. */
async function changeLeases({ cluster, driver }: HandOver, change: LeaseChange): Promise<SidecarLease[]> {
  const holder = await holderIdentity(cluster);
  const changed: (SidecarLease | undefined)[] = [];
  for (const lease of await readLeases(cluster.kube, driver)) {
    changed.push(lease && (await cluster.kube.update(sidecarLeases, lease, (live) => change(live, holder))));
  }
  return changed.filter((lease) => lease !== undefined);
}

async function awaitServing({ cluster, driver }: HandOver, timeout: number): Promise<DriverLeadership> {
  const { clock } = cluster;
  const deadline = clock.now() + timeout;
  for (let askedAt = clock.now(); ; await clock.sleep(POLL)) {
    const leadership = await readLeadership(cluster, driver.name);
    if (leadership.state !== 'adopting' || clock.now() > deadline) return leadership;
    if (clock.now() - askedAt < ASK_AGAIN) continue;
    askedAt = clock.now();
    await enqueueRenewals(cluster, driver);
  }
}

async function refuseBesideLeader({ cluster, driver }: HandOver, holder: string): Promise<void> {
  const { namespace } = driver.sidecars;
  for (const lease of await readLeases(cluster.kube, driver)) {
    const runs = heldAdoptionOf(lease, holder)?.lastLeader ?? [];
    if (await leaderStillRuns(cluster.kube, namespace, runs))
      throw new Error(`${describeRuns(namespace, runs)} led, and has not exited. Delete its pod, and adopt again`);
  }
}

async function takeLeases(handOver: HandOver): Promise<void> {
  const { cluster, driver, progress } = handOver;
  const leaderOf = await handOver.findLeaders?.();
  const [, resizer] = await readLeases(cluster.kube, driver);
  const taken = await changeLeases(handOver, (lease, holder) => {
    if (!resizer && lease.metadata.name !== leaseName(SIDECARS[0], driver.name)) return undefined;
    const rival = rivalOf(lease, holder);
    if (rival) throw new InputError(`another deployment, ${rival}, has taken the Lease ${lease.metadata.name}`);
    return taking(lease, holder, cluster.clock.now(), {
      leader: leaderOf?.(lease),
      provisionerOnly: resizer ? undefined : true,
    });
  });
  const holder = await holderIdentity(cluster);
  const seconds = Math.max(0, ...taken.map((lease) => waitForLeader(lease, holder)));
  progress(`Took the Leases. Waiting ${seconds} s, until the last leaders must have stopped.`);
  await enqueueRenewals(cluster, driver);
  // The claims that wait now may have a call under way, which Stowage must remember even if they are deleted meanwhile.
  await handOver.enqueueAll();
  const leadership = await awaitServing(handOver, seconds * SECOND + ADOPTION_TIMEOUT);
  if (leadership.state === 'adopting') await refuseBesideLeader(handOver, holder);
  // A function has just renewed the Leases, so only this machine's clock can make them look lapsed.
  if (!isLeader(leadership) && leadership.state !== 'lapsed')
    throw new Error(`the functions did not begin to serve. It is served by ${whoServes(leadership)}`);
}

/** Whether there is nothing left to take. A csi-resizer may have appeared since Stowage began to serve. */
export async function isAdopted(cluster: Cluster, driver: Adoptable): Promise<boolean> {
  const [leadership, [, resizer]] = await Promise.all([
    readLeadership(cluster, driver.name),
    readLeases(cluster.kube, driver),
  ]);
  return isLeader(leadership) && !(leadership.provisionerOnly && resizer);
}

/** Resolves once Stowage serves the driver. If it does not come to, the sidecars get the driver back. */
export async function takeOver(handOver: HandOver): Promise<void> {
  const { cluster, driver } = handOver;
  if (!(await isAdopted(cluster, driver))) {
    await takeLeases(handOver).catch(async (cause: unknown) => {
      const outcome = await handBack(handOver).then(
        () => 'The Leases were given back',
        () => 'The Leases could not be given back: run stowage release',
      );
      throw new Error(`${errorMessage(cause)}. ${outcome}`, { cause });
    });
  }
  await handOver.enqueueAll();
}

async function finishUncertain({ cluster, driver, enqueueAll, listUncertain, progress }: HandOver): Promise<void> {
  const { clock } = cluster;
  const deadline = clock.now() + FINISHING_TIMEOUT;
  const canFinish = async (): Promise<boolean> =>
    clock.now() < deadline &&
    (await readLeadership(cluster, driver.name)).state === 'releasing' &&
    (await listUncertain()).length > 0;
  if (!(await canFinish())) return;
  progress('Finishing the calls whose result is not known.');
  await enqueueAll();
  while (await canFinish()) await clock.sleep(POLL);
}

/** Resolves, with what is still uncertain, once the sidecars may lead. */
export async function handBack(handOver: HandOver): Promise<string[]> {
  const { cluster, driver, progress } = handOver;
  await changeLeases(handOver, releasing);
  // A ledger or a queue that is down must not keep the driver from its sidecars.
  await finishUncertain(handOver).catch((error: unknown) => progress(`Could not finish them: ${errorMessage(error)}`));
  const leases = await changeLeases(handOver, released);
  const holder = await holderIdentity(cluster);
  const held = leases.filter((lease) => isHeldBy(lease, holder));
  if (held.length > 0) {
    const wait = waitBeforeVacating(held, holder, callWindow(driver.settings));
    progress(`Waiting ${Math.ceil(wait / SECOND)} s, until the last calls must have ended.`);
    await cluster.clock.sleep(wait);
    // A Lease that has changed since may have been adopted and released again, with calls of its own still under way.
    const waitedFor = new Set(leases.map(({ metadata }) => metadata.resourceVersion));
    await changeLeases(handOver, (lease) =>
      waitedFor.has(lease.metadata.resourceVersion) ? vacating(lease, holder) : undefined,
    );
  }
  return handOver.listUncertain();
}
