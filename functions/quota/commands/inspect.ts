import { ignoring } from '../../../lib/errors.ts';
import { isForbidden } from '../../../lib/kube/errors.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import type { ObjectKey } from '../../../lib/runtime/request.ts';
import { readClasses, withHistory } from '../evaluators/classes.ts';
import type { Measurement } from '../evaluators/parameters.ts';
import { withoutTrash } from '../evaluators/trash.ts';
import { NO_VOLUMES, readVolumes } from '../evaluators/volumes.ts';
import { allQuotas, enforcedQuotas, getQuota } from '../lookup.ts';
import { CLAIMS } from '../names.ts';
import { measure, type Quota } from '../quota.ts';
import { EMPTY, formatList, mask, type Quantities, subtractNonNegative } from '../resource-list.ts';
import { shownLimits, shownOfMember } from '../status.ts';
import { type Member, readCounter } from '../store/counter.ts';
import { ledgerKeysOf, parseMember } from '../store/ledger-keys.ts';
import { type Reservation, ReservationStore } from '../store/reservations.ts';

interface Figures {
  hard: Quantities;
  /** What the last recount listed. */
  used: Quantities;
  /** What has been granted beyond that, and not yet seen or expired by a recount. */
  reserved: Quantities;
  /** Missing if Stowage has never counted the quota. */
  countedAt?: number;
}

export interface QuotaReport extends Figures {
  kind: string;
  namespace: string;
  name: string;
  uid: string;
  pool?: string;
  /** Those whose deadline has not passed. */
  reservations: (Omit<Reservation, 'usage'> & { usage: Quantities })[];
  /** Of a pool, this quota included. */
  members: (Figures & { cluster: string; name: string })[];
  notCounted: string[];
}

type QuotaReader = Pick<Cluster, 'cluster' | 'kube' | 'table' | 'clock'>;

function figures(hard: Quota['hard'], member: Member | undefined): Figures {
  const observed = member?.count?.observed ?? EMPTY;
  return {
    hard: formatList(hard),
    used: formatList(observed, hard.keys()),
    reserved: formatList(withoutTrash(subtractNonNegative(member?.used ?? EMPTY, observed)), hard.keys()),
    countedAt: member?.count?.countedAt,
  };
}

async function report({ cluster, table, clock }: QuotaReader, quota: Quota): Promise<QuotaReport> {
  const { kind, namespace, name, uid, pool } = quota;
  const keys = ledgerKeysOf(cluster, quota);
  const [counter, records] = await Promise.all([
    readCounter(table, keys.counter),
    new ReservationStore(table, keys).list(),
  ]);
  const reservations = records
    .flatMap(({ reservations }) => [...reservations.values()])
    .filter(({ deadline }) => deadline >= clock.now())
    .map((reservation) => ({ ...reservation, usage: formatList(mask(quota.hard, reservation.usage)) }));
  const limits = shownLimits({ quota, counter }, cluster);
  const members = [...(pool ? counter.members : [])].flatMap(([id, member]) => {
    if (!member.count) return [];
    const { name, hard } = member.count;
    return { cluster: parseMember(id).cluster, name, ...figures(shownOfMember(hard, limits), member) };
  });
  const own = figures(limits, counter.members.get(keys.member));
  return { kind, namespace, name, uid, pool, ...own, reservations, members, notCounted: quota.unknownNames };
}

/** Reads what the ledger holds for one quota. It writes nothing. */
export async function inspectQuota(
  context: QuotaReader,
  key: Omit<ObjectKey, 'uid'>,
): Promise<QuotaReport | undefined> {
  const quota = await getQuota(context.kube, key);
  return quota && report(context, quota);
}

/** Reads what the ledger holds for every quota that Stowage enforces, or for those that cover one namespace. */
export async function inspectQuotas(context: Cluster, namespace?: string): Promise<QuotaReport[]> {
  const quotas = await (namespace ? enforcedQuotas(context, namespace) : allQuotas(context));
  return Promise.all(quotas.map((quota) => report(context, quota)));
}

/** What a recount would charge a claim now. Undefined if the quota does not apply to it. */
export async function chargeOf(
  { cluster, kube, table, clock }: QuotaReader,
  quota: Quota,
  claim: Claim,
): Promise<Measurement | undefined> {
  const keys = ledgerKeysOf(cluster, quota);
  const priced = quota.parameters.length > 0;
  const [{ members }, live, volumes = NO_VOLUMES] = await Promise.all([
    readCounter(table, keys.counter),
    priced ? readClasses(kube) : [],
    // A tenant may not read PVs. The claim is then charged by its classes.
    readVolumes(kube, priced ? [claim] : []).catch(ignoring(isForbidden)),
  ]);
  const count = members.get(keys.member)?.count;
  const classes = withHistory(live, count?.classVersions, count?.servedDrivers);
  return measure(quota, CLAIMS, claim, { classes, volumes, now: clock.now() });
}
