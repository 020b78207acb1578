import { type DriverLeadership, readLeadership } from '../adoption/leadership.ts';
import { IN_TREE_EBS } from '../backends/migration.ts';
import { provisionerOf } from '../backends/ownership.ts';
import { MINUTE } from '../clock.ts';
import { type DriverSettings, EBS_DRIVER } from '../config/driver.ts';
import { digest } from '../digest.ts';
import { isHeld } from '../hold/names.ts';
import { isDefaultClass, storageClassOf } from '../kube/claims.ts';
import type { Kube } from '../kube/client.ts';
import { isTerminating, type PersistentVolume } from '../kube/objects.ts';
import { parseBytes } from '../kube/quantity.ts';
import { claims, persistentVolumes, storageClasses } from '../kube/resources.ts';
import { Breaker } from '../runtime/breaker/breaker.ts';
import type { BreakerState, Denial, Outage } from '../runtime/breaker/state.ts';
import type { Cluster } from '../runtime/ports.ts';

/** A volume, as a claim asks for it or a PV has it. */
export interface Order {
  namespace: string;
  storageClass: string;
  attributesClass?: string;
  bytes: number;
}

/** How a cluster uses one driver. */
export interface Usage {
  classes: { name: string; isDefault: boolean }[];
  volumes: readonly Order[];
}

const namespacesOf = (orders: readonly Order[]): Set<string> => new Set(orders.map(({ namespace }) => namespace));
const classesOf = ({ storageClass, attributesClass = '' }: Omit<Order, 'namespace' | 'bytes'>): string =>
  `${storageClass} ${attributesClass}`;

/**
 * Whether the claims that a driver has denied, with no volume made since, stand for everyone's. The error cannot tell:
 * a right that Stowage has lost, a foreign key and a policy against one tenant all read alike. Nor can their number,
 * which is a tenant's to choose. So each rule rules out one thing that a tenant may have chosen.
 */
export function failsForEveryone(denied: readonly Order[], { classes, volumes }: Usage): boolean {
  // The size: a policy may limit it.
  const ordinary = denied.filter(({ bytes }) => volumes.length === 0 || volumes.some((each) => each.bytes >= bytes));

  // The namespace, and the names and annotations in it, which reach the backend as tags or parameters.
  const users = namespacesOf([...volumes, ...ordinary]);
  if (namespacesOf(ordinary).size < Math.min(2, users.size)) return false;

  // The classes: they must be the ones that everyone gets, or that most namespaces have volumes of.
  const failing = new Set(ordinary.map(classesOf));
  const common = classes.filter(({ isDefault }) => isDefault || classes.length === 1);
  if (common.some(({ name }) => failing.has(classesOf({ storageClass: name })))) return true;
  const affected = namespacesOf(volumes.filter((volume) => failing.has(classesOf(volume))));
  return affected.size > namespacesOf(volumes).size / 2;
}

export const hasFailedBack = ({ state }: DriverLeadership): boolean =>
  state === 'failing-back' || state === 'failed-back';

/** Whether Stowage has had the driver without a break since `time`. */
export const servedSince = ({ state, since = 0 }: DriverLeadership, time: number): boolean =>
  (state === 'serving' || state === 'lapsed') && time >= since;

/** Returns the outage that Stowage has, or that made it fail back. A release or a new adoption ends it. */
export function standingOutage(state: BreakerState | undefined, leadership: DriverLeadership): Outage | undefined {
  const outage = state?.outage;
  return outage && (hasFailedBack(leadership) || servedSince(leadership, outage.since)) ? outage : undefined;
}

/**
 * A denial counts until this long after its claim's next try was due. Once the Leases have lapsed there are no tries,
 * so if no sidecar takes them by then, Stowage serves again.
 */
const OVERDUE_AFTER = 5 * MINUTE;

interface Witness {
  key: string;
  denial: Denial;
  order: Order;
}

/** Returns undefined unless the denied claim still waits for its volume. */
async function readWitness(kube: Kube, key: string, denial: Denial): Promise<Witness | undefined> {
  const { namespace, uid } = denial.claim;
  const claim = await kube.get(claims, denial.claim);
  if (claim?.metadata.uid !== uid || claim.spec.volumeName || isTerminating(claim)) return undefined;
  const attributesClass = claim.spec.volumeAttributesClassName;
  return {
    key,
    denial,
    order: { namespace, storageClass: storageClassOf(claim), attributesClass, bytes: denial.bytes },
  };
}

/** A volume that is held, or that has outlived its claim, shows no namespace that could still ask for one. */
function orderOf({ spec, status }: PersistentVolume): Order | undefined {
  if (status?.phase !== 'Bound' || isHeld({ spec })) return undefined;
  const { claimRef, storageClassName: storageClass, volumeAttributesClassName: attributesClass, capacity } = spec;
  if (!claimRef?.namespace || !storageClass) return undefined;
  const bytes = Number(parseBytes(capacity?.storage ?? 0));
  return { namespace: claimRef.namespace, storageClass, attributesClass, bytes };
}

async function readUsage(kube: Kube, driver: string): Promise<Usage> {
  const [classes, volumes] = await Promise.all([
    kube.listAs(storageClasses, {}, (each) =>
      (each.provisioner === IN_TREE_EBS ? EBS_DRIVER : each.provisioner) === driver
        ? { name: each.metadata.name, isDefault: isDefaultClass(each) }
        : undefined,
    ),
    kube.listAs(persistentVolumes, {}, (pv) => (provisionerOf(pv) === driver ? orderOf(pv) : undefined)),
  ]);
  return { classes: [...classes], volumes };
}

/**
 * Judges the denials in a driver's breaker, and leaves the verdict there for the renewals and the commands. Returns the
 * outage that Stowage has now. The cluster is listed only for other witnesses, or at the pace of the sweep's lists.
 */
export async function findOutage(
  cluster: Cluster,
  driver: string,
  { backoff, infeasibleRetry }: DriverSettings,
  state: BreakerState,
): Promise<Outage | undefined> {
  const { kube, clock, settings, log } = cluster;
  const leadership = await readLeadership(cluster, driver);
  // The verdict stays as the cause of the fail-back, which has an alarm of its own.
  if (hasFailedBack(leadership)) return undefined;

  const now = clock.now();
  const oldest = now - Math.max(backoff.max, infeasibleRetry) - OVERDUE_AFTER;
  const recent = Object.entries(state.denials ?? {}).filter(([, { at }]) => at > oldest && servedSince(leadership, at));
  const found = await Promise.all(recent.map(([key, denial]) => readWitness(kube, key, denial)));
  const witnesses = found.filter((witness) => witness !== undefined).toSorted((a, b) => b.denial.at - a.denial.at);
  const orders = witnesses.map(({ order }) => order);
  const period = Math.floor(now / settings.sweep.listInterval);
  const judged = digest([period, leadership.since, ...new Set(orders.map((order) => digest(order)).toSorted())]);

  let outage = standingOutage(state, leadership);
  if (judged !== state.judged) {
    const latest = witnesses[0]?.denial;
    const fails = latest && failsForEveryone(orders, await readUsage(kube, driver));
    outage = fails ? { since: outage?.since ?? now, cause: latest.cause, error: latest.error } : undefined;
  }

  const isSpent = ([key, { at }]: [string, Denial]): boolean =>
    at === state.denials?.[key]?.at && !witnesses.some((witness) => witness.key === key);
  await new Breaker(cluster, driver).change((live) => {
    const all = Object.entries(live?.denials ?? {});
    const left = all.filter((entry) => !isSpent(entry));
    // A create that has succeeded meanwhile has taken the witnesses with it.
    const overtaken = witnesses.some(({ key }) => !live?.denials?.[key]);
    if (!live || overtaken || (live.judged === judged && left.length === all.length)) return live;
    return { ...live, denials: left.length > 0 ? Object.fromEntries(left) : undefined, outage, judged };
  });
  if (outage) log.error({ driver, error: outage.error }, 'every create fails');
  return outage;
}
