import { errorMessage, InputError, ignoring } from '../../../lib/errors.ts';
import { storageClassOf } from '../../../lib/kube/claims.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { isForbidden } from '../../../lib/kube/errors.ts';
import type { Claim, Draft } from '../../../lib/kube/objects.ts';
import { formatBytes, parseQuantity, UNIT } from '../../../lib/kube/quantity.ts';
import { claims, type Resource } from '../../../lib/kube/resources.ts';
import { viewName } from '../../../lib/runtime/view.ts';
import { loadQuotaCommands, type QuotaObject } from '../../quota/api.ts';

/** A ResourceQuota or an AppliedSharedQuota. */
type Quota = QuotaObject & { status?: { enforced?: boolean } };

/** One limit of a quota, and what the two claims count against it. */
interface Limit {
  quota: string;
  name: string;
  hard: bigint;
  used: bigint;
  needed: bigint;
  freed: bigint;
}

/** For each quota limit: the usage that this command's other replacements will add, which no status shows yet. */
export type PendingUsage = Map<string, bigint>;

const larger = (a: bigint, b: bigint): bigint => (a > b ? a : b);

function chargeOf(claim: Claim, name: string): bigint {
  const bare = name.replace(`${storageClassOf(claim)}.storageclass.storage.k8s.io/`, '');
  if (bare === 'persistentvolumeclaims' || bare === 'count/persistentvolumeclaims') return UNIT;
  if (bare !== 'requests.storage') return 0n;
  const { spec, status } = claim;
  return larger(
    parseQuantity(spec.resources?.requests?.storage ?? 0),
    parseQuantity(status?.allocatedResources?.storage ?? 0),
  );
}

/** Passes over the quotas that the user may not read. */
async function readLimits(kube: Kube, wanted: Claim, inTheWay: Claim): Promise<Limit[]> {
  const { appliedSharedQuotas, coversClaim, resourceQuotas } = await loadQuotaCommands();
  const { namespace } = inTheWay.metadata;
  const kinds: [Resource<Quota>, prefix: string][] = [
    [resourceQuotas, `the ResourceQuota ${namespace}/`],
    [appliedSharedQuotas, 'the SharedQuota '],
  ];
  const lists = kinds.map(async ([kind, prefix]) => {
    const quotas = await kube.list(kind, { namespace }).catch(ignoring(isForbidden));
    return (quotas ?? [])
      .filter(({ status }) => status?.enforced !== false)
      .flatMap((quota) =>
        Object.entries(quota.spec?.hard ?? quota.status?.hard ?? {}).map(([name, hard]) => ({
          quota: prefix + quota.metadata.name,
          name,
          hard: parseQuantity(hard),
          used: parseQuantity(quota.status?.used?.[name] ?? 0),
          needed: coversClaim(quota, wanted) ? chargeOf(wanted, name) : 0n,
          freed: coversClaim(quota, inTheWay) ? chargeOf(inTheWay, name) : 0n,
        })),
      );
  });
  return (await Promise.all(lists)).flat();
}

const keyOf = ({ quota, name }: Limit): string => `${quota} ${name}`;

function whyExceeded(limit: Limit, growth: PendingUsage): string | undefined {
  const { quota, name, hard, used, needed, freed } = limit;
  const others = larger(used - freed, 0n) + (growth.get(keyOf(limit)) ?? 0n);
  if (needed === 0n || others + needed <= hard) return undefined;
  const spell = (amount: bigint): string =>
    name.endsWith('storage') ? formatBytes(amount / UNIT) : String(amount / UNIT);
  return `${quota} limits ${name} to ${spell(hard)}. The old claim needs ${spell(needed)}, and other claims take ${spell(others)}`;
}

/**
 * Checks the limits on parameters, such as IOPS, with a dry run, since only admission can price them. Only a limit that
 * is already exceeded matters: under any other, the claim in the way can always be put back.
 */
async function whyParameterLimitRefuses(kube: Kube, draft: Draft<Claim>, limits: Limit[]): Promise<string | undefined> {
  const exceeded = limits.filter(({ name, used, hard }) => name.startsWith('parameters.stowage.dev/') && used > hard);
  if (exceeded.length === 0) return undefined;
  const refusal = await kube.create(claims, draft, { dryRun: true }).then(() => '', errorMessage);
  return exceeded.some(({ name }) => refusal.includes(name)) ? refusal : undefined;
}

/**
 * Throws unless `draft` fits the namespace's quotas once `inTheWay` has gone. This is checked first, since a quota
 * might also refuse to take `inTheWay` back.
 */
export async function ensureRoom(
  kube: Kube,
  draft: Draft<Claim>,
  inTheWay: Claim,
  growth: PendingUsage = new Map(),
): Promise<void> {
  const limits = await readLimits(kube, draft as Claim, inTheWay);
  const why =
    (await whyParameterLimitRefuses(kube, draft, limits)) ??
    limits.map((limit) => whyExceeded(limit, growth)).find(Boolean);
  if (why) {
    throw new InputError(
      `the claim ${viewName(inTheWay.metadata)} was not replaced, since the old one would exceed a quota: ${why}. Make room or have the quota raised, and run this again`,
    );
  }
  for (const limit of limits)
    growth.set(keyOf(limit), (growth.get(keyOf(limit)) ?? 0n) + larger(limit.needed - limit.freed, 0n));
}
