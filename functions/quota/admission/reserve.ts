import type { KubeObject } from '../../../lib/kube/objects.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { rememberGrant } from '../recount/after-restore.ts';
import { EMPTY } from '../resource-list.ts';
import { CounterWriter } from '../store/counter.ts';
import { RESERVATION_LIFETIME, ReservationStore } from '../store/reservations.ts';
import type { PlannedGrant } from './fit.ts';
import type { QuotaState } from './read.ts';
import { countedObjectOf, type Review } from './review.ts';

/** Where a grant's record is in the ledger. */
interface RecordRef {
  store: ReservationStore;
  number: number;
}

/** A reservation holds only under the quota as it read at the time. */
const reservationKey = ({ keys, quota }: QuotaState): string => `${keys.records}/${quota.fingerprint}`;

/**
 * Reserves room for one batch, in two writes per quota: a grant adds the charge to the counter, and a record lists the
 * requests that it pays for.
 */
export class Reserver {
  readonly #cluster: Cluster;
  readonly #deadline: number;
  /** The reservations that have been recorded for each request, by `reservationKey`. */
  readonly #recorded = new Map<Review, Map<string, RecordRef & { id: string }>>();
  /** The records whose puts have not been answered. No request is allowed on the strength of one. */
  readonly #unconfirmed = new Set<RecordRef>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#deadline = cluster.clock.now() + RESERVATION_LIFETIME;
  }

  has(review: Review, state: QuotaState): boolean {
    return this.#recorded.get(review)?.has(reservationKey(state)) ?? false;
  }

  /**
   * Returns whether every grant was made and recorded. It records nothing until every quota has granted: if one has no
   * room, the others' grants have no record, and their next recounts give the room back.
   */
  async reserve(planned: ReadonlyMap<QuotaState, PlannedGrant>, signal: AbortSignal): Promise<boolean> {
    const attempts = [...planned].map(async ([state, grant]) => {
      const number = await this.#grant(state, grant);
      return number === undefined ? [] : [{ state, grant, number }];
    });
    const granted = (await Promise.all(attempts)).flat();
    if (granted.length < planned.size || signal.aborted) return false;
    const recorded = granted.map(({ state, grant, number }) => this.#record(state, grant, number));
    return (await Promise.all(recorded)).every(Boolean);
  }

  /** Removes these requests' reservations, and voids each record whose put is unanswered. */
  async release(denied: readonly Review[]): Promise<void> {
    await Promise.all([
      ...[...this.#unconfirmed].map(({ store, number }) => store.cancel(number, this.#cluster.clock.now())),
      ...denied
        .flatMap((review) => [...(this.#recorded.get(review)?.values() ?? [])])
        .map(({ store, number, id }) => store.removeReservations(number, [id])),
    ]);
  }

  async #grant(state: QuotaState, { charge, discounted }: PlannedGrant): Promise<number | undefined> {
    const { keys, limits, quota, member } = state;
    const { table, newId } = this.#cluster;
    const discountedAt = discounted && member ? { epoch: member.epoch, nextEpoch: newId() } : undefined;
    const grant = { charge, limits, fingerprint: quota.fingerprint, discountedAt };
    const number = await new CounterWriter(table, keys).grant(grant);
    if (number !== undefined) rememberGrant(this.#cluster, keys, number);
    return number;
  }

  async #record(state: QuotaState, { candidates }: PlannedGrant, number: number): Promise<boolean> {
    const { table, newId } = this.#cluster;
    const reservations = candidates.map(({ review: { request }, needs }) => ({
      ...countedObjectOf(request),
      uid: (request.object as KubeObject).metadata.uid,
      replaces: request.oldObject?.metadata.resourceVersion,
      deadline: this.#deadline,
      usage: needs.find((need) => need.state === state)?.usage ?? EMPTY,
    }));
    const record = { store: new ReservationStore(table, state.keys), number };
    this.#unconfirmed.add(record);
    const stored = await record.store.put(number, newId(), reservations);
    this.#unconfirmed.delete(record);
    if (!stored) return false;
    for (const [id, { review }] of candidates.entries()) {
      const own = this.#recorded.get(review) ?? new Map();
      this.#recorded.set(review, own.set(reservationKey(state), { ...record, id: `${id}` }));
    }
    return true;
  }
}
