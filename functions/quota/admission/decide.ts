import { errorMessage } from '../../../lib/errors.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import type { AdmissionRequest, AdmissionResponse } from '../../../lib/runtime/webhook.ts';
import { withHistory } from '../evaluators/classes.ts';
import { NO_VOLUMES } from '../evaluators/volumes.ts';
import { CLAIMS } from '../names.ts';
import { sharedQuotas } from '../quota.ts';
import type { Recount } from '../recount/recount.ts';
import { add, type ResourceList } from '../resource-list.ts';
import { oneRoundOf, whyTooLarge } from '../store/capacity.ts';
import { objectKeyOf } from '../store/reservations.ts';
import { isProbe } from '../webhook-config/rules.ts';
import { type Candidate, type Cost, exceededNames, fitRequests, type Need, type PlannedGrant } from './fit.ts';
import type { Observed, QuotaState } from './read.ts';
import { requestedUsage } from './requested-usage.ts';
import { allow, exceededQuota, forbid, malformed } from './responses.ts';
import { countedObjectOf, type Review, resourceNameOf } from './review.ts';
import { trashMayBeFull, whyTrashIsFull } from './trash-budget.ts';

/** What a batch has done in its earlier rounds. Quotas go by their UIDs. */
export interface History {
  /** The quotas that anyone has recounted since the requests arrived, at least in the requests' namespace. */
  recounted: Set<string>;
  /** Those of them that were recounted in all their namespaces. */
  fullyRecounted: Set<string>;
  /** The last recount that the batch made itself. */
  ownRecounts: Map<string, Recount>;
  /** What the batch has allowed, by counter. No list can show it before the batch is answered. */
  allowed: Map<string, ResourceList>;
  /** When denials stop waiting for reservations to be spent. Unset until a recount has found too little room. */
  graceEnds?: number;
  isReserved(review: Review, state: QuotaState): boolean;
}

/**
 * To allow a request, recount the changed namespaces. To deny it, recount all: another namespace may have freed room
 * that no event has shown yet.
 */
export type Extent = 'changed' | 'all';

export type Verdict =
  | { action: 'allow' | 'deny'; response: AdmissionResponse }
  /** The request is decided again after these recounts. With `wait`, they begin after a pause. */
  | { action: 'recount' | 'wait'; recounts: [QuotaState, Extent][]; onTimeout?: AdmissionResponse };

/** A request that has no verdict here is decided in the next round. */
interface Decision {
  /** The verdicts that do not depend on the grants. */
  outright: Map<Review, Verdict>;
  grants: Map<QuotaState, PlannedGrant>;
  /** The verdicts that hold only once all of the grants have been made and recorded. */
  onceReserved: Map<Review, Verdict>;
  /** If there are any, this decision is void: read `Observed.trashRestores` for them, and decide again. */
  possibleRestores: AdmissionRequest[];
}

const deny = (request: AdmissionRequest, why: string): Verdict => ({ action: 'deny', response: forbid(request, why) });

function mayRaiseUsage({ operation, subResource, resource }: AdmissionRequest): boolean {
  if (operation !== 'CREATE' && operation !== 'UPDATE') return false;
  return !subResource || subResource === 'resize' || (subResource === 'status' && resource?.resource === CLAIMS);
}

/** Answers a request that concerns no quota, before anything is read. Any other request is for `decide`. */
export function screen(request: AdmissionRequest, quotaIsOff: boolean): AdmissionResponse | undefined {
  if (isProbe(request)) return forbid(request, 'the quota webhook is in effect');
  const { operation, namespace, resource, object, oldObject } = request;
  // Of the cluster-scoped kinds, only a SharedQuota goes on to `awaitReconciler`.
  if (!mayRaiseUsage(request) || (!namespace && resource?.resource !== sharedQuotas.plural)) return allow(request);
  if (typeof resource?.resource !== 'string') return malformed(request, 'it names no resource');
  if (!object?.metadata) return malformed(request, 'it has no object');
  // The API server names an object and gives it a UID before it asks. Without them, it is a call that stores nothing.
  const { name, uid } = object.metadata;
  if (!name || !uid) return allow(request);
  if (typeof name !== 'string' || typeof uid !== 'string') return malformed(request, 'its name or UID is not text');
  if (operation === 'UPDATE' && !oldObject?.metadata) return malformed(request, 'it has no old object');
  return quotaIsOff ? allow(request) : undefined;
}

/** The names in a charge whose objects the last recount was not able to list. */
const unlistedNames = ({ state, charge }: Need): string[] =>
  state.member?.count?.unlisted?.filter((name) => charge.has(name)) ?? [];

/** What a request still needs of one quota, or why no amount of room would help. */
function needOf(review: Review, state: QuotaState, observed: Observed, history: History): Need | string | undefined {
  const { quota, classes } = state;
  const requested = requestedUsage(quota, review.request, { classes, volumes: observed.volumes, now: observed.now });
  if (!requested || history.isReserved(review, state)) return undefined;
  if ('problem' in requested) return `failed quota: ${quota.name}: ${requested.problem}`;
  const tooLarge = whyTooLarge(quota, resourceNameOf(review.request), requested.charge);
  if (tooLarge) return `failed quota: ${quota.name}: ${tooLarge}`;
  const need = { ...requested, state };
  const unlisted = unlistedNames(need);
  if (unlisted.length === 0) return need;
  // Kubernetes' own admission still limits the names of a ResourceQuota that Stowage cannot count.
  if (observed.builtinQuotas && !quota.selector) return undefined;
  const why = "Stowage cannot list them. Its chart's quota.countedKinds must name their kind";
  const denial = `status unknown for quota: ${quota.name}, resources: ${unlisted}: ${why}`;
  return history.fullyRecounted.has(quota.uid) ? denial : need;
}

/**
 * Why Kubernetes' own quota is about to deny the request. It runs after every webhook, so a client that kept retrying
 * against it would otherwise fill Stowage's quotas with reservations for writes that never land.
 */
function builtinDenial(request: AdmissionRequest, { builtinQuotas = [], now }: Observed): string | undefined {
  for (const { quota, used } of builtinQuotas) {
    const requested = requestedUsage(quota, request, { classes: withHistory([]), volumes: NO_VOLUMES, now });
    if (!requested) continue;
    if ('problem' in requested) return `failed quota: ${quota.name}: ${requested.problem}`;
    if (exceededNames(quota.hard, used, requested.charge).length > 0)
      return exceededQuota(quota.name, quota.hard, used, requested.charge);
  }
  return undefined;
}

/** Measures a request against each quota. Denies it if it could not be allowed however much room there is. */
function candidateOf(review: Review, observed: Observed, history: History): Candidate | Verdict {
  const { request } = review;
  const needs: Need[] = [];
  try {
    for (const state of observed.states) {
      const need = needOf(review, state, observed, history);
      if (typeof need === 'string') return deny(request, need);
      if (need) needs.push(need);
    }
    const denial = needs.length > 0 && builtinDenial(request, observed);
    return denial ? deny(request, denial) : { review, objectKey: objectKeyOf(countedObjectOf(request)), needs };
  } catch (error) {
    return { action: 'deny', response: malformed(request, `its object cannot be measured: ${errorMessage(error)}`) };
  }
}

/** A quota needs a recount if it has changed since its last one, or if that could not list a kind that is charged. */
function missingCounts({ needs }: Candidate): Verdict | undefined {
  const recounts = needs
    .filter((need) => !need.state.member || unlistedNames(need).length > 0)
    .map(({ state }): [QuotaState, Extent] => [state, state.member ? 'all' : 'changed']);
  return recounts.length > 0 ? { action: 'recount', recounts } : undefined;
}

/** A denial for a full trash rests only on a recount that began after the request arrived, so a purge makes room at once. */
function trashVerdict({ review: { request }, needs }: Candidate, history: History): Verdict | undefined {
  for (const need of needs) {
    const why = whyTrashIsFull(request, need);
    if (why && history.fullyRecounted.has(need.state.quota.uid)) return deny(request, why);
    if (why) return { action: 'recount', recounts: [[need.state, 'all']] };
  }
  const unsure = needs.find(({ state }) => !history.recounted.has(state.quota.uid) && trashMayBeFull(request, state));
  return unsure && { action: 'recount', recounts: [[unsure.state, 'changed']] };
}

/** Allows a request that fits. Denies any other only on the true usage of a recount that began after it arrived. */
function roomVerdict(
  { review: { request }, objectKey }: Candidate,
  costs: Cost[],
  history: History,
  now: number,
): Verdict {
  const exceeded = costs.find(({ fits }) => !fits);
  if (!exceeded) return { action: 'allow', response: allow(request, costs) };
  const { state, charge, ahead } = exceeded;
  const { quota, limits } = state;
  const exceeds = (used: ResourceList): boolean => exceededNames(limits, used, charge).length > 0;
  const message = (used: ResourceList): string => exceededQuota(quota.name, limits, used, charge);
  const unconfirmed = `${message(add([state.total, ahead]))} (reservations included: a recount did not finish in time)`;
  const again = (action: 'recount' | 'wait'): Verdict => ({
    action,
    recounts: [[state, 'all']],
    onTimeout: forbid(request, unconfirmed),
  });

  // Adding `ahead` to `counted` could count an object twice, so that is left to the next recount.
  const { counted } = state;
  // The batch's own recount found this object paid for, but the epoch has changed since, which voids the discount.
  const missedDiscount = !state.paidByObject && history.ownRecounts.get(quota.uid)?.paidByObject.has(objectKey);
  if (!history.fullyRecounted.has(quota.uid) || !exceeds(counted) || missedDiscount) return again('recount');
  // If only other batches' reservations are in the way, their writes or deletion events may soon show them to be spent.
  const certain = exceeds(add([state.observed, history.allowed.get(state.keys.counter.pk), ahead]));
  return certain || now >= (history.graceEnds ?? Infinity) ? deny(request, message(counted)) : again('wait');
}

/**
 * Gives the verdicts of one round, for one namespace's requests in order of arrival. It reads and changes nothing.
 * A request must pass four checks: it can be measured, its quotas have been counted, the trash is within its budget,
 * and there is room.
 */
export function decide(reviews: readonly Review[], observed: Observed, history: History): Decision {
  const [outright, onceReserved] = [new Map<Review, Verdict>(), new Map<Review, Verdict>()];
  const decision: Decision = { outright, grants: new Map(), onceReserved, possibleRestores: [] };
  const measured: Candidate[] = [];
  for (const review of reviews) {
    const result = candidateOf(review, observed, history);
    if ('action' in result) outright.set(review, result);
    else measured.push(result);
  }
  /** Notes the verdict on each candidate that `check` stops, and returns the others. */
  const passing = (candidates: Candidate[], check: (each: Candidate) => Verdict | undefined): Candidate[] =>
    candidates.filter((candidate) => {
      const verdict = check(candidate);
      if (verdict) (verdict.action === 'deny' ? outright : onceReserved).set(candidate.review, verdict);
      return !verdict;
    });

  const round = oneRoundOf(measured);
  // The others wait too, so that no later request takes room ahead of one whose quota is being counted.
  if (passing(round, missingCounts).length < round.length) return decision;

  const cleared = passing(round, (candidate) => {
    const { request } = candidate.review;
    // Restoring from the trash adds no storage, and helps to empty it.
    const verdict = observed.trashRestores?.has(request) ? undefined : trashVerdict(candidate, history);
    if (verdict && !observed.trashRestores && !request.oldObject && (request.object as Claim).spec.volumeName)
      decision.possibleRestores.push(request);
    return verdict;
  });

  const { costs, grants } = fitRequests(cleared);
  for (const [candidate, own] of costs)
    onceReserved.set(candidate.review, roomVerdict(candidate, own, history, observed.now));
  return { ...decision, grants };
}
