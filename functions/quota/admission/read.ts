import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { claims } from '../../../lib/kube/resources.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import type { AdmissionRequest } from '../../../lib/runtime/webhook.ts';
import { type Classes, withHistory } from '../evaluators/classes.ts';
import { withoutTrash } from '../evaluators/trash.ts';
import { NO_VOLUMES, readVolumes, type Volumes } from '../evaluators/volumes.ts';
import { type ResolvedQuota, readNamespaceQuotas, resolve } from '../lookup.ts';
import { CLAIMS, isTrashName } from '../names.ts';
import { type Quota, type QuotaObject, readQuota, resourceQuotas } from '../quota.ts';
import { readTrustedCounter } from '../recount/after-restore.ts';
import type { Recount } from '../recount/recount.ts';
import { add, MAX_LIMIT, parseList, type ResourceList } from '../resource-list.ts';
import { effectiveLimits, type Member, observedByAll } from '../store/counter.ts';
import { type LedgerKeys, ledgerKeysOf } from '../store/ledger-keys.ts';
import { resourceNameOf } from './review.ts';

/** A quota and its counter, as one round of admission read them. */
export interface QuotaState {
  quota: ResolvedQuota;
  keys: LedgerKeys;
  classes: Classes;
  /** This quota's part of the counter. Undefined until a recount has counted the quota as it now reads. */
  member: Member | undefined;
  limits: ResourceList;
  /** The trash's budgets. Grants ignore them, since a claim restored from the trash may exceed them. */
  trashLimits: ResourceList;
  /** What grants are checked against. `observed` (listed) <= `counted` (+ reservations) <= `total` (+ later grants). */
  total: ResourceList;
  /** The last recount's true usage, plus what the pool's other members hold. */
  counted: ResourceList;
  /** The listed objects' usage. */
  observed: ResourceList;
  /** What the counter already includes for each object key. It is known only if this batch made the latest recount. */
  paidByObject?: ReadonlyMap<string, ResourceList>;
}

/** A ResourceQuota as Kubernetes' own admission sees it, which goes by the status alone. */
interface BuiltinQuota {
  quota: Quota;
  used: ResourceList;
}

/** All that one round of admission reads. */
export interface Observed {
  states: QuotaState[];
  /** Undefined where Kubernetes' own quota admission is off. */
  builtinQuotas?: BuiltinQuota[];
  /** The PVs that the claims name, if a quota limits volume parameters. */
  volumes: Volumes;
  /** The new claims that restore a volume from the trash. Read only if the decision depends on it. */
  trashRestores?: ReadonlySet<AdmissionRequest>;
  now: number;
}

async function readQuotaState(cluster: Cluster, known: Quota, ownRecount: Recount | undefined): Promise<QuotaState> {
  const keys = ledgerKeysOf(cluster.cluster, known);
  const [quota, counter] = await Promise.all([resolve(cluster, known), readTrustedCounter(cluster, known)]);
  const stored = counter.members.get(keys.member);
  const member = stored?.fingerprint === quota.fingerprint ? stored : undefined;
  const limits = effectiveLimits(quota.hard, counter, keys.member);
  return {
    quota,
    keys,
    classes: withHistory(quota.classes, stored?.count?.classVersions, quota.servedDrivers),
    member,
    limits: new Map([...limits].map(([name, limit]) => [name, isTrashName(name) ? MAX_LIMIT : limit])),
    trashLimits: new Map([...limits].filter(([name]) => isTrashName(name))),
    total: counter.total,
    counted: add(counter.members.values().map((each) => (each === stored ? each.count?.counted : each.used))),
    observed: observedByAll(counter),
    paidByObject: ownRecount && ownRecount.epoch === member?.epoch ? ownRecount.paidByObject : undefined,
  };
}

function asBuiltinQuota(object: QuotaObject): BuiltinQuota {
  const used = parseList(object.status?.used);
  const hard = Object.fromEntries(Object.entries(object.status?.hard ?? {}).filter(([name]) => used.has(name)));
  const quota = readQuota(resourceQuotas, { ...object, spec: { ...object.spec, hard } });
  return { quota: { ...quota, hard: withoutTrash(quota.hard), parameters: [] }, used };
}

/** Reads the quotas that limit these requests' kinds. One that cannot be read goes to `onError`, and is left out. */
export async function observe(
  cluster: Cluster,
  namespace: string,
  requests: readonly AdmissionRequest[],
  ownRecounts: ReadonlyMap<string, Recount>,
  onError: (quota: Quota, error: unknown) => undefined,
): Promise<Observed> {
  // No quota counts a SharedQuota, which is the only cluster-scoped kind that comes here.
  if (!namespace) return { states: [], volumes: NO_VOLUMES, now: cluster.clock.now() };
  const resources = requests.map(resourceNameOf);
  const { enforced, local } = await readNamespaceQuotas(cluster, namespace);
  const quotas = enforced.filter((quota) => quota.resources.some((resource) => resources.includes(resource)));
  const asked = requests.flatMap((request) => (resourceNameOf(request) === CLAIMS ? [request.object as Claim] : []));
  const readState = (quota: Quota): Promise<QuotaState | undefined> =>
    readQuotaState(cluster, quota, ownRecounts.get(quota.uid)).catch((error: unknown) => onError(quota, error));
  const [states, volumes] = await Promise.all([
    Promise.all(quotas.map(readState)),
    readVolumes(cluster.kube, quotas.some(({ parameters }) => parameters.length > 0) ? asked : []),
  ]);
  const builtinQuotas = cluster.settings.builtins ? local.map(asBuiltinQuota) : undefined;
  return { states: states.filter((state) => state !== undefined), builtinQuotas, volumes, now: cluster.clock.now() };
}

/** Returns the requests whose claim names a PV that has a placeholder in the trash. */
export async function readTrashRestores(
  kube: Kube,
  requests: readonly AdmissionRequest[],
): Promise<Set<AdmissionRequest>> {
  const placeholders = await Promise.all(
    requests.map(({ object }) =>
      kube.getShared(claims, { namespace: TRASH_NAMESPACE, name: (object as Claim).spec.volumeName ?? '' }),
    ),
  );
  return new Set(requests.filter((_, index) => placeholders[index]));
}
