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

/** A volume that a claim requests, or that a PV has. */
interface VolumeSpec {
  namespace: string;
  storageClass: string;
  attributesClass?: string;
  bytes: number;
}

/** How a cluster uses one driver. */
interface DriverUsage {
  classes: { name: string; isDefault: boolean }[];
  volumes: readonly VolumeSpec[];
}

const namespacesOf = (volumes: readonly VolumeSpec[]): Set<string> =>
  new Set(volumes.map(({ namespace }) => namespace));
const classesOf = ({ storageClass, attributesClass = '' }: Omit<VolumeSpec, 'namespace' | 'bytes'>): string =>
  `${storageClass} ${attributesClass}`;

/**
 * Whether the creates that a driver has denied since its last success show an outage, and not one tenant's mistake.
 * The error cannot tell: a right that Stowage has lost, another account's KMS key and a policy against one tenant all
 * read alike. Nor can the number of claims, which a tenant chooses. So each step rules out one choice of a tenant's.
 */
export function failsForEveryone(denied: readonly VolumeSpec[], { classes, volumes }: DriverUsage): boolean {
  // The size: a policy may limit it, so only sizes that some volume already has count.
  const ordinary = denied.filter(({ bytes }) => volumes.length === 0 || volumes.some((each) => each.bytes >= bytes));

  // The namespace: its names and annotations reach the backend as tags, so two must fail if there are two.
  const users = namespacesOf([...volumes, ...ordinary]);
  if (namespacesOf(ordinary).size < Math.min(2, users.size)) return false;

  // The classes: they must be the ones that everyone gets, or that most namespaces have volumes of.
  const failing = new Set(ordinary.map(classesOf));
  const common = classes.filter(({ isDefault }) => isDefault || classes.length === 1);
  if (common.some(({ name }) => failing.has(classesOf({ storageClass: name })))) return true;
  const affected = namespacesOf(volumes.filter((volume) => failing.has(classesOf(volume))));
  return affected.size > namespacesOf(volumes).size / 2;
}

const hasFailedBack = ({ state }: DriverLeadership): boolean => state === 'failing-back' || state === 'failed-back';

/** Whether Stowage has had the driver without a break since `time`. */
const servedSince = ({ state, since = 0 }: DriverLeadership, time: number): boolean =>
  (state === 'serving' || state === 'lapsed') && time >= since;

/** Returns the outage that Stowage has, or that made it fail back. A release or a new adoption ends it. */
export function standingOutage(state: BreakerState | undefined, leadership: DriverLeadership): Outage | undefined {
  const outage = state?.outage;
  return outage && (hasFailedBack(leadership) || servedSince(leadership, outage.since)) ? outage : undefined;
}

/**
 * A denial counts until this long after its claim's next retry was due. Once the Leases have lapsed nothing is retried,
 * so if no sidecar has taken them by then, the outage ends and Stowage tries again.
 */
const OVERDUE_AFTER = 5 * MINUTE;

/** A denied claim that still waits for its volume. */
interface DeniedClaim {
  key: string;
  denial: Denial;
  volume: VolumeSpec;
}

async function readDeniedClaim(kube: Kube, key: string, denial: Denial): Promise<DeniedClaim | undefined> {
  const { namespace, uid } = denial.claim;
  const claim = await kube.get(claims, denial.claim);
  if (claim?.metadata.uid !== uid || claim.spec.volumeName || isTerminating(claim)) return undefined;
  const [storageClass, attributesClass] = [storageClassOf(claim), claim.spec.volumeAttributesClassName];
  return { key, denial, volume: { namespace, storageClass, attributesClass, bytes: denial.bytes } };
}

/** Leaves out a PV that is in the trash or has outlived its claim: its namespace may never ask for a volume again. */
function volumeOf({ spec, status }: PersistentVolume): VolumeSpec | undefined {
  if (status?.phase !== 'Bound' || isHeld({ spec })) return undefined;
  const { claimRef, storageClassName: storageClass, volumeAttributesClassName: attributesClass, capacity } = spec;
  if (!claimRef?.namespace || !storageClass) return undefined;
  const bytes = Number(parseBytes(capacity?.storage ?? 0));
  return { namespace: claimRef.namespace, storageClass, attributesClass, bytes };
}

async function readUsage(kube: Kube, driver: string): Promise<DriverUsage> {
  const [classes, volumes] = await Promise.all([
    kube.listAs(storageClasses, {}, (each) =>
      (each.provisioner === IN_TREE_EBS ? EBS_DRIVER : each.provisioner) === driver
        ? { name: each.metadata.name, isDefault: isDefaultClass(each) }
        : undefined,
    ),
    kube.listAs(persistentVolumes, {}, (pv) => (provisionerOf(pv) === driver ? volumeOf(pv) : undefined)),
  ]);
  return { classes: [...classes], volumes };
}

/**
 * Decides whether the denials in a driver's circuit breaker are an outage, and stores the verdict there for the Lease
 * renewals and the commands. It lists the cluster only if the denied requests have changed, or once per `listInterval`.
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
  const found = await Promise.all(recent.map(([key, denial]) => readDeniedClaim(kube, key, denial)));
  const denied = found.filter((claim) => claim !== undefined).toSorted((a, b) => b.denial.at - a.denial.at);
  const volumes = denied.map(({ volume }) => volume);
  const period = Math.floor(now / settings.sweep.listInterval);
  const judged = digest([period, leadership.since, ...new Set(volumes.map((volume) => digest(volume)).toSorted())]);

  let outage = standingOutage(state, leadership);
  if (judged !== state.judged) {
    const latest = denied[0]?.denial;
    const fails = latest && failsForEveryone(volumes, await readUsage(kube, driver));
    outage = fails ? { since: outage?.since ?? now, cause: latest.cause, error: latest.error } : undefined;
  }

  const isObsolete = ([key, { at }]: [string, Denial]): boolean =>
    at === state.denials?.[key]?.at && !denied.some((claim) => claim.key === key);
  await new Breaker(cluster, driver).change((live) => {
    const all = Object.entries(live?.denials ?? {});
    const left = all.filter((entry) => !isObsolete(entry));
    // A create that succeeded meanwhile has cleared the denials, and this verdict is out of date.
    const isOutdated = denied.some(({ key }) => !live?.denials?.[key]);
    if (!live || isOutdated || (live.judged === judged && left.length === all.length)) return live;
    return { ...live, denials: left.length > 0 ? Object.fromEntries(left) : undefined, outage, judged };
  });
  if (outage) log.error({ driver, error: outage.error }, 'every create fails');
  return outage;
}
