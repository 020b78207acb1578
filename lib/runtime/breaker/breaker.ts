import { DAY, SECOND } from '../../clock.ts';
import { errorFields } from '../../errors.ts';
import { checkFormat, type Key, LEDGER_FORMAT, replacing } from '../../ledger/table.ts';
import type { Cluster } from '../ports.ts';
import type { BreakerState, Denial } from './state.ts';
import { afterDenial, afterTimeout, beforeCall, breakerState, CLOSED } from './state.ts';

/** How long the breaker's state is cached, so that concurrent reconciles share one read. */
const FRESH_FOR = SECOND;
const CONFLICT_RETRIES = 3;
/** DynamoDB's TTL removes the item of a driver that nothing calls any more. */
const IDLE_LIFETIME = DAY;

type Ledger = Pick<Cluster, 'cluster' | 'table' | 'clock' | 'newId' | 'log'>;

interface Stored {
  revision?: string;
  state?: BreakerState;
}

/**
 * Creates and deletes share a breaker, and modifications have their own: one kind's hanging calls do not hold up the
 * other's workers.
 */
export type Calls = 'provision' | 'modify';

const keyOf = (cluster: string, driver: string, calls: Calls): Key => ({
  pk: `${cluster}#cluster`,
  sk: `breaker#${driver}${calls === 'modify' ? '#modify' : ''}`,
});

export async function readBreaker(
  { table, cluster }: Pick<Ledger, 'table' | 'cluster'>,
  driver: string,
  calls: Calls = 'provision',
): Promise<Stored> {
  const item = await table.get(keyOf(cluster, driver, calls));
  return item ? { revision: String(item.revision), state: breakerState.parse(checkFormat(item)) } : {};
}

/**
 * The circuit breaker for one kind of call to one driver, which all workers share through the ledger. It only protects
 * capacity, so calls go ahead if the ledger fails.
 */
export class Breaker {
  readonly #ledger: Ledger;
  readonly #driver: string;
  readonly #calls: Calls;
  #stored: Stored = {};
  #readAt = -Infinity;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(ledger: Ledger, driver: string, calls: Calls = 'provision') {
    this.#ledger = ledger;
    this.#calls = calls;
    this.#driver = driver;
  }

  /** Returns why a call in `lane` must not be made now, or undefined if it may. */
  async admit(lane: string, deadline: number): Promise<string | undefined> {
    const admitted = await this.change((state, now) => beforeCall(state, { lane, deadline, now }));
    if (admitted) return undefined;
    return `the circuit breaker of ${this.#driver} is open, because its calls get no answer in time`;
  }

  async timedOut(uid: string, error: string): Promise<void> {
    await this.change((state, now) => afterTimeout(state, { uid, error: error.slice(0, 512), now }));
  }

  async denied(key: string, denial: Omit<Denial, 'at'>): Promise<void> {
    await this.change((state, at) => afterDenial(state, key, { ...denial, error: denial.error.slice(0, 512), at }));
  }

  /**
   * Records an answer, which clears the timeouts. Only a created volume also clears the denials. It writes nothing
   * unless the cached state has either.
   */
  async answered({ created = false } = {}): Promise<void> {
    const { table, cluster, log } = this.#ledger;
    const { state } = this.#stored;
    if (!state) return;
    if (created || !state.denials) {
      this.#stored = {};
      await table.delete(keyOf(cluster, this.#driver, this.#calls)).catch((error: unknown) => this.#warn(error));
    } else if (state.lastError) {
      await this.change((live) => (live?.lastError ? { ...live, ...CLOSED } : live));
    }
    if (state.openedAt !== undefined) log.info({ driver: this.#driver }, 'circuit breaker closed');
  }

  /**
   * Applies `decide` to the stored state. Calls run one at a time, so that they do not conflict with each other.
   * Returns false if `decide` says 'hold', or if other workers keep winning the write.
   */
  change(
    decide: (state: BreakerState | undefined, now: number) => BreakerState | undefined | 'hold',
  ): Promise<boolean> {
    const run = async (): Promise<boolean> => {
      for (let conflicts = 0; conflicts <= CONFLICT_RETRIES; conflicts++) {
        const stored = await this.#read();
        const next = decide(stored.state, this.#ledger.clock.now());
        if (next === 'hold') return false;
        if (!next || next === stored.state || (await this.#write(stored, next))) return true;
      }
      return false;
    };
    const turn = this.#turn.then(run).catch((error: unknown) => {
      this.#warn(error);
      return true;
    });
    this.#turn = turn;
    return turn;
  }

  async #read(): Promise<Stored> {
    const { clock } = this.#ledger;
    if (clock.now() - this.#readAt < FRESH_FOR) return this.#stored;
    this.#stored = await readBreaker(this.#ledger, this.#driver, this.#calls).finally(() => {
      this.#readAt = clock.now();
    });
    return this.#stored;
  }

  async #write(previous: Stored, state: BreakerState): Promise<boolean> {
    const { table, cluster, clock, newId, log } = this.#ledger;
    const revision = newId();
    const ttl = Math.ceil((clock.now() + IDLE_LIFETIME) / SECOND);
    const item = { ...keyOf(cluster, this.#driver, this.#calls), v: LEDGER_FORMAT, revision, ttl, ...state };
    if (!(await table.put(item, replacing(previous.revision, revision)))) {
      this.#readAt = -Infinity;
      return false;
    }
    this.#stored = { revision, state };
    if (state.openedAt !== undefined && state.openedAt !== previous.state?.openedAt) {
      log.warn({ driver: this.#driver, error: state.lastError }, 'circuit breaker opened');
    }
    return true;
  }

  #warn(error: unknown): void {
    this.#ledger.log.warn({ driver: this.#driver, ...errorFields(error) }, 'could not use the circuit breaker');
  }
}
