import { errorMessage } from '../../../lib/errors.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import type { AdmissionRequest } from '../../../lib/runtime/webhook.ts';
import type { Quota } from '../quota.ts';
import { ensureRecount } from '../recount/recount.ts';
import { add } from '../resource-list.ts';
import { objectKeyOf, ReservationStore } from '../store/reservations.ts';
import { decide, type Extent, type History, type Verdict } from './decide.ts';
import { observe, type QuotaState, readTrashRestores } from './read.ts';
import { Reserver } from './reserve.ts';
import { countedObjectOf, type Review, recordUnseenDenial, resourceNameOf } from './review.ts';

/** How long a denial waits for writes and deletion events that would show a reservation to be spent. */
const GRACE = 1500;
const FIRST_PAUSE = 50;

function answer(verdicts: ReadonlyMap<Review, Verdict>): void {
  for (const [review, verdict] of verdicts) {
    if ('response' in verdict) review.response = verdict.response;
    else review.onTimeout = verdict.onTimeout ?? review.onTimeout;
  }
}

/** Admits one namespace's requests, in as many rounds as it takes. docs/design/quota.md has the protocol. */
export class Batch {
  readonly #cluster: Cluster;
  readonly #namespace: string;
  readonly #reviews: Review[];
  readonly #reserver: Reserver;
  readonly #history: History = {
    recounted: new Set(),
    fullyRecounted: new Set(),
    ownRecounts: new Map(),
    allowed: new Map(),
    isReserved: (review, state) => this.#reserver.has(review, state),
  };
  #pause = FIRST_PAUSE;

  constructor(cluster: Cluster, namespace: string, reviews: Review[]) {
    this.#cluster = cluster;
    this.#namespace = namespace;
    this.#reviews = reviews;
    this.#reserver = new Reserver(cluster);
  }

  /** Gives every review a response or a failure, unless `signal` aborts first. It allows none after that. */
  async run(signal: AbortSignal): Promise<void> {
    try {
      while (this.#pending().length > 0 && !signal.aborted) await this.#round(signal);
    } catch (error) {
      for (const review of this.#pending()) review.failure = errorMessage(error);
    }
  }

  /**
   * Removes the reservations of the requests that were not allowed, so that the next recount gives their room back.
   * Call it once `run` has ended or its signal has aborted.
   */
  async release(): Promise<void> {
    const denied = this.#reviews.filter(({ response }) => !response?.allowed);
    await Promise.all([
      this.#reserver.release(denied),
      ...denied.map((each) => recordUnseenDenial(this.#cluster, each)),
    ]);
  }

  /** Read, decide, reserve, answer. Then recount for the requests that are still undecided. */
  async #round(signal: AbortSignal): Promise<void> {
    const history = this.#history;
    const reader = { ...this.#cluster, kube: this.#cluster.kube.withSignal(signal) };
    const observed = await observe(reader, this.#namespace, this.#requests(), history.ownRecounts, this.#fail);
    // Lambda freezes a batch that ran out of time and resumes it in a later invocation, when nobody wants its grants.
    if (signal.aborted) return;

    let decision = decide(this.#pending(), observed, history);
    if (decision.possibleRestores.length > 0) {
      const trashRestores = await readTrashRestores(reader.kube, decision.possibleRestores);
      decision = decide(this.#pending(), { ...observed, trashRestores }, history);
    }
    const { outright, grants, onceReserved } = decision;
    answer(outright);

    if (!(await this.#reserver.reserve(grants, signal)) || signal.aborted) return;
    answer(onceReserved);
    for (const [{ keys }, { charge }] of grants)
      history.allowed.set(keys.counter.pk, add([history.allowed.get(keys.counter.pk), charge]));

    await this.#prepareNextRound([...onceReserved.values()], signal);
  }

  async #prepareNextRound(verdicts: Verdict[], signal: AbortSignal): Promise<void> {
    const { clock } = this.#cluster;
    const actions = new Set(verdicts.map(({ action }) => action));
    if (actions.has('deny') || actions.has('wait')) this.#history.graceEnds ??= clock.now() + GRACE;
    if (actions.has('wait')) {
      await clock.sleep(Math.min(this.#pause, Math.max(0, (this.#history.graceEnds ?? 0) - clock.now())));
      this.#pause *= 2;
    }
    const extents = new Map<QuotaState, Extent>();
    for (const [state, extent] of verdicts.flatMap((verdict) => ('recounts' in verdict ? verdict.recounts : [])))
      if (extents.get(state) !== 'all') extents.set(state, extent);
    await Promise.all(
      [...extents].map(([state, extent]) =>
        this.#recount(state, extent, signal).catch((error: unknown) => this.#fail(state.quota, error)),
      ),
    );
  }

  /**
   * Another worker's recount usually serves. But only the batch's own shows which objects are paid for, so the batch
   * makes one if a request may name such an object.
   */
  async #recount({ quota, keys }: QuotaState, extent: Extent, signal: AbortSignal): Promise<void> {
    const cluster = this.#cluster;
    const { recounted, fullyRecounted, ownRecounts } = this.#history;
    const needed = this.#requests().map(resourceNameOf);
    const options = { signal, needed, changedIn: extent === 'all' ? undefined : [this.#namespace] };
    let result = await ensureRecount(cluster, quota, options);
    if (result === 'counted-by-another') {
      const records = await new ReservationStore(cluster.table, keys).list();
      const reserved = new Set(records.flatMap(({ reservations }) => [...reservations.values()].map(objectKeyOf)));
      const mayBeCounted = (key: string): unknown =>
        reserved.has(key) || ownRecounts.get(quota.uid)?.paidByObject.has(key);
      if (this.#requests().map(countedObjectOf).map(objectKeyOf).some(mayBeCounted))
        result = await ensureRecount(cluster, quota, { ...options, noReuse: true });
    }
    if (!result) return;
    recounted.add(quota.uid);
    if (typeof result === 'object' ? result.listedAll : extent === 'all') fullyRecounted.add(quota.uid);
    if (typeof result === 'object') ownRecounts.set(quota.uid, result);
  }

  /** A quota that cannot be read or recounted fails only the requests for the kinds that it limits. */
  readonly #fail = (quota: Quota, error: unknown): undefined => {
    const affected = this.#pending().filter(({ request }) => quota.resources.includes(resourceNameOf(request)));
    for (const review of affected) review.failure = errorMessage(error);
  };

  #pending(): Review[] {
    return this.#reviews.filter(({ response, failure }) => !response && !failure);
  }

  #requests(): AdmissionRequest[] {
    return this.#pending().map(({ request }) => request);
  }
}
