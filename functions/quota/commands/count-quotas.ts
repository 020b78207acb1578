import { mapConcurrently } from '../../../lib/concurrently.ts';
import { errorMessage, InputError } from '../../../lib/errors.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { discover } from '../../../lib/kube/discovery.ts';
import { isForbidden } from '../../../lib/kube/errors.ts';
import type { Metadata } from '../../../lib/kube/objects.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { inScope } from '../evaluators/scopes.ts';
import { isMeasured, usageOf } from '../evaluators/usage.ts';
import { CLAIMS, consumerOf, consumersOf, isStowageName, type ResourceName } from '../names.ts';
import { type Quota, type QuotaObject, readQuota, resourceQuotas, stowageNames } from '../quota.ts';
import { add, amountOf, EMPTY, formatAmount, mask, parseList, type ResourceList } from '../resource-list.ts';

const CONCURRENT_QUOTAS = 4;

/** One limit of a ResourceQuota. Equal amounts are spelled alike. */
export interface QuotaAmount {
  name: string;
  limit: string;
  real: string;
  /** In the quota's status. */
  reported?: string;
  exceeded: boolean;
}

/** A ResourceQuota, counted from live lists. */
export interface QuotaCount extends Pick<Metadata, 'name' | 'uid' | 'resourceVersion' | 'annotations' | 'labels'> {
  namespace: string;
  amounts: QuotaAmount[];
  /** What could not be counted, and why. */
  uncounted: string[];
}

/** Adds up one kind's usage under a quota, from a live list. */
async function usageOfKind(kube: Kube, quota: Quota, name: ResourceName): Promise<ResourceList> {
  // Even a list of their metadata needs the right to read them.
  if (name === 'secrets') throw new InputError('Secrets are never read');
  const kind = name === CLAIMS ? claims : await discover(kube, name);
  if (!kind) throw new InputError('the cluster does not serve them');
  const now = Date.now();
  const options = { namespace: quota.namespace, metadataOnly: !isMeasured(name) };
  let total = EMPTY;
  for await (const { items } of kube.pages(kind, options)) {
    const counted = items.filter((object) => inScope(quota.scopes, name, object));
    total = add([total, ...counted.map((object) => mask(quota.hard, usageOf(name, object, now)))]);
  }
  return total;
}

function amountUnder({ hard, object }: Quota, name: string, usage: ResourceList): QuotaAmount {
  const [limit, real] = [amountOf(hard, name), amountOf(usage, name)];
  const reported = parseList(object.status?.used).get(name);
  return {
    name,
    limit: formatAmount(name, limit),
    real: formatAmount(name, real),
    reported: reported === undefined ? undefined : formatAmount(name, reported),
    exceeded: real > limit,
  };
}

async function countQuota(kube: Kube, object: QuotaObject): Promise<QuotaCount> {
  const quota = readQuota(resourceQuotas, object);
  const { namespace = '', name, uid, resourceVersion, annotations, labels } = object.metadata;
  const names = [...quota.hard.keys()].filter((each) => !isStowageName(each));
  const uncounted = stowageNames(quota).map((each) => `${each} was not counted: stowage explain shows it`);
  const amounts: QuotaAmount[] = [];
  for (const kind of consumersOf(names)) {
    try {
      const usage = await usageOfKind(kube, quota, kind);
      amounts.push(...names.filter((each) => consumerOf(each) === kind).map((each) => amountUnder(quota, each, usage)));
    } catch (error) {
      // The API server's refusal names the namespace, which would make one reason into a thousand.
      const why = isForbidden(error) ? 'listing them is forbidden' : errorMessage(error);
      uncounted.push(`${kind} were not counted: ${why}`);
    }
  }
  return { namespace, name, uid, resourceVersion, annotations, labels, amounts, uncounted };
}

export async function countQuotas(kube: Kube, namespace: string | undefined): Promise<QuotaCount[]> {
  const quotas = await kube.list(resourceQuotas, { namespace });
  return mapConcurrently(quotas, CONCURRENT_QUOTAS, (each) => countQuota(kube, each));
}
