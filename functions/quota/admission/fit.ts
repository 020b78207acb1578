import { add, amountOf, EMPTY, type ResourceList, smaller, subtractNonNegative } from '../resource-list.ts';
import type { QuotaState } from './read.ts';
import type { RequestedUsage } from './requested-usage.ts';
import type { Review } from './review.ts';

/** What one request needs of one quota. */
export interface Need extends RequestedUsage {
  state: QuotaState;
}

/** A request that is allowed if there is room for it. */
export interface Candidate {
  review: Review;
  objectKey: string;
  needs: Need[];
}

/** What a request would add to one quota's counter, given the requests ahead of it in the round. */
export interface Cost {
  state: QuotaState;
  charge: ResourceList;
  /** What the requests ahead of it add to the same counter. */
  ahead: ResourceList;
  fits: boolean;
  /** The charge leaves out what the last recount counted for an object of the same name. */
  discounted: boolean;
}

/** What one round adds to one quota's counter, and for which requests. */
export interface PlannedGrant extends Pick<Cost, 'charge' | 'discounted'> {
  candidates: Candidate[];
}

export function exceededNames(limits: ResourceList, used: ResourceList, charge: ResourceList): string[] {
  return [...charge.keys()].filter((name) => amountOf(used, name) + amountOf(charge, name) > amountOf(limits, name));
}

/** `paid` is what the requests ahead are charged for the same object. A discount is used only where it must be. */
function costOf(need: Need, objectKey: string, ahead: ResourceList, paid: ResourceList | undefined): Cost {
  const { state, usage } = need;
  const fits = (charge: ResourceList): boolean =>
    exceededNames(state.limits, add([state.total, ahead]), charge).length === 0;
  const full = subtractNonNegative(need.charge, paid);
  if (fits(full)) return { state, charge: full, ahead, fits: true, discounted: false };
  const rise = subtractNonNegative(usage, state.paidByObject?.get(objectKey));
  const reduced = new Map([...need.charge].map(([name, amount]) => [name, smaller(amount, amountOf(rise, name))]));
  const charge = subtractNonNegative(reduced, paid);
  return { state, charge, ahead, fits: fits(charge), discounted: true };
}

/**
 * Takes, in order of arrival, the requests that fit all their quotas. Those for one object are charged once, at the
 * largest. Returns each request's costs, and the grants that pay for the ones that fit and are not dry runs.
 */
export function fitRequests(candidates: readonly Candidate[]): {
  costs: Map<Candidate, Cost[]>;
  grants: Map<QuotaState, PlannedGrant>;
} {
  const costs = new Map<Candidate, Cost[]>();
  const grants = new Map<QuotaState, PlannedGrant>();
  const paid = new Map<string, ResourceList>();
  let takenByCounter = new Map<string, ResourceList>();

  for (const candidate of candidates) {
    const { review, objectKey, needs } = candidate;
    const paidKey = ({ quota }: QuotaState): string => `${quota.uid}/${objectKey}`;
    const taken = new Map(takenByCounter);
    const own = needs.map((need) => {
      const { pk } = need.state.keys.counter;
      const cost = costOf(need, objectKey, taken.get(pk) ?? EMPTY, paid.get(paidKey(need.state)));
      taken.set(pk, add([cost.ahead, cost.charge]));
      return cost;
    });
    costs.set(candidate, own);
    if (review.request.dryRun || own.some(({ fits }) => !fits)) continue;

    takenByCounter = taken;
    for (const { state, charge, discounted } of own) {
      paid.set(paidKey(state), add([paid.get(paidKey(state)), charge]));
      const grant = grants.get(state);
      grants.set(state, {
        candidates: [...(grant?.candidates ?? []), candidate],
        charge: add([grant?.charge, charge]),
        discounted: discounted || Boolean(grant?.discounted),
      });
    }
  }
  return { costs, grants };
}
