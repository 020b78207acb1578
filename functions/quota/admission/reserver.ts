import type { Cluster } from '../../../lib/runtime/ports.ts';
import { rememberGrant } from '../recount/after-restore.ts';
import { EMPTY } from '../resource-list.ts';
import { CounterWriter } from '../store/counter.ts';
import type { LedgerKeys } from '../store/ledger-keys.ts';
import { type Reservation, ReservationStore } from '../store/reservations.ts';
import type { Candidate, Share } from './check-requests.ts';
import type { QuotaState } from './quota-state.ts';

export interface Reservable extends Candidate<QuotaState> {
  reservation: Omit<Reservation, 'usage'>;
}

/** Where a grant's record is in the ledger. */
interface RecordRef {
  keys: LedgerKeys;
  number: number;
}

/** A reservation holds only under the quota as it read at the time. */
const reservationKey = ({ keys, quota }: QuotaState): string => `${keys.records}/${quota.fingerprint}`;

/** Writes one batch's grants and reservations, and takes back those of the requests that are not allowed. */
export class Reserver {
  readonly #context: Cluster;
  /** The reservations that have been recorded for each request, by `reservationKey`. */
  readonly #recorded = new Map<Reservable, Map<string, RecordRef & { id: string }>>();
  /** The records whose puts have not been answered. No request is allowed on the strength of one. */
  readonly #unconfirmed = new Set<RecordRef>();

  constructor(context: Cluster) {
    this.#context = context;
  }

  has(request: Reservable, state: QuotaState): boolean {
    return this.#recorded.get(request)?.has(reservationKey(state)) ?? false;
  }

  /**
   * Returns whether every share has its grant and its record. It records nothing until every quota has granted, so that
   * a refusal by one leaves only void grants in the others.
   */
  async reserve(shares: ReadonlyMap<QuotaState, Share<Reservable>>, signal: AbortSignal): Promise<boolean> {
    const grants = await Promise.all(
      [...shares].map(async ([state, share]) => {
        const number = await this.#grant(state, share);
        return number === undefined ? [] : [{ state, share, number }];
      }),
    );
    if (grants.flat().length < shares.size || signal.aborted) return false;
    const recorded = grants.flat().map(({ state, share, number }) => this.#record(state, share, number));
    return (await Promise.all(recorded)).every(Boolean);
  }

  /** Removes these requests' reservations, and voids each record whose put is unanswered. */
  async release(refused: readonly Reservable[]): Promise<void> {
    const { table, clock } = this.#context;
    await Promise.all([
      ...[...this.#unconfirmed].map(({ keys, number }) =>
        new ReservationStore(table, keys).cancel(number, clock.now()),
      ),
      ...refused
        .flatMap((request) => [...(this.#recorded.get(request)?.values() ?? [])])
        .map(({ keys, number, id }) => new ReservationStore(table, keys).removeReservations(number, [id])),
    ]);
  }

  async #grant(
    { keys, limits, quota, member }: QuotaState,
    { charge, discounted }: Share<Reservable>,
  ): Promise<number | undefined> {
    const { table, newId } = this.#context;
    const discountedAt = discounted && member ? { epoch: member.epoch, nextEpoch: newId() } : undefined;
    const grant = { charge, limits, fingerprint: quota.fingerprint, discountedAt };
    const number = await new CounterWriter(table, keys).grant(grant);
    if (number !== undefined) rememberGrant(this.#context, keys, number);
    return number;
  }

  async #record(state: QuotaState, { candidates }: Share<Reservable>, number: number): Promise<boolean> {
    const { table, newId } = this.#context;
    const reservations = candidates.map(({ reservation, needs }) => ({
      ...reservation,
      usage: needs.find(({ quotaState }) => quotaState === state)?.usage ?? EMPTY,
    }));
    const record = { keys: state.keys, number };
    this.#unconfirmed.add(record);
    const stored = await new ReservationStore(table, state.keys).put(number, newId(), reservations);
    this.#unconfirmed.delete(record);
    if (!stored) return false;
    for (const [id, request] of candidates.entries()) {
      const own = this.#recorded.get(request) ?? new Map();
      this.#recorded.set(request, own.set(reservationKey(state), { ...record, id: `${id}` }));
    }
    return true;
  }
}
