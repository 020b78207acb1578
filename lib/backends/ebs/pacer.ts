import { type Clock, SECOND } from '../../clock.ts';
import { type Item, type Key, LEDGER_FORMAT, type Table } from '../../ledger/table.ts';
import { BackendError } from '../backend.ts';

interface Share {
  burst: number;
  perSecond: number;
  /** How many requests in a second one execution environment may make before it counts them in the ledger. */
  uncounted: number;
  longestWait: number;
  /** The least wait of a counted request, during which others can join its batch. */
  linger?: number;
}

/**
 * Stowage's share of EC2's request limits, which are per account and region. EC2 gives Describe calls a bucket of 100
 * that gains 20 a second, and the attacher needs some of those. The others have buckets of their own: 100 or 50, and 5.
 */
const SHARES = {
  Describe: { burst: 70, perSecond: 14, uncounted: 4, longestWait: SECOND, linger: 400 },
  CreateVolume: { burst: 90, perSecond: 5, uncounted: 1, longestWait: 2 * SECOND },
  CopyVolumes: { burst: 45, perSecond: 5, uncounted: 1, longestWait: 2 * SECOND },
  // A deletion relies on a read of its PV just before. So it never waits, and is retried later with a new read.
  DeleteVolume: { burst: 90, perSecond: 5, uncounted: 1, longestWait: 0 },
  ModifyVolume: { burst: 45, perSecond: 5, uncounted: 1, longestWait: 2 * SECOND },
} satisfies Record<string, Share>;

export type Bucket = keyof typeof SHARES;

export function bucketOf(action: string): Bucket | undefined {
  if (action.startsWith('Describe')) return 'Describe';
  return Object.hasOwn(SHARES, action) ? (action as Bucket) : undefined;
}

/** The error for a request that was put off. It is Aborted, so that an earlier call whose outcome is unknown stays so. */
const deferred = (bucket: Bucket, retryAfter: number): BackendError =>
  new BackendError('Aborted', `${bucket} waits for its turn under EC2's request limits`, { retryAfter });

/** No cluster's name is in it, since the clusters of one account share the limits. */
export const PACING_PARTITION = '#ec2';

const FORMAT = { path: 'v', set: LEDGER_FORMAT };
const intervalOf = ({ perSecond }: Share): number => Math.ceil(SECOND / perSecond);

/**
 * A token bucket that all workers share, with a ledger item for each of EC2's own buckets. The item's `fullAt` is when
 * the bucket will be full again, and each request moves it on. While the bucket is full and requests come singly, the
 * item is only read. A lost or repeated write costs one token. If the ledger fails, no request waits.
 */
export class Pacer {
  readonly #table: Table;
  readonly #clock: Clock;
  readonly #allowance: string;
  /** When this environment made the requests that the ledger does not know of. */
  readonly #uncounted = new Map<Bucket, number[]>();

  /** `account` is left out for the deployment's own. */
  constructor(table: Table, clock: Clock, region: string, account?: string) {
    this.#table = table;
    this.#clock = clock;
    this.#allowance = account ? `${account}#${region}` : region;
  }

  /** Returns the time from which one request may be made. Throws, with `retryAfter`, if that leaves too little of the call. */
  async reserve(bucket: Bucket, deadline: number): Promise<number> {
    const turn = await this.#reserve(bucket, deadline).catch(() => 0);
    if (typeof turn !== 'number') throw turn;
    return turn;
  }

  /** EC2 has throttled a request, so its bucket is empty, whoever emptied it. */
  async throttled(bucket: Bucket): Promise<void> {
    const share: Share = SHARES[bucket];
    await this.#raise(bucket, 'fullAt', this.#clock.now() + share.burst * intervalOf(share)).catch(() => {});
  }

  async #reserve(bucket: Bucket, deadline: number): Promise<number | BackendError> {
    const share: Share = SHARES[bucket];
    const item = await this.#table.get(this.#keyOf(bucket));
    const now = this.#clock.now();
    const fullAt = Number(item?.fullAt ?? 0);
    const recent = [...(this.#uncounted.get(bucket) ?? []).filter((at) => at > now - SECOND), now];
    const alone = fullAt <= now && recent.length <= share.uncounted;
    this.#uncounted.set(bucket, alone ? recent : []);
    if (alone) return now;

    const interval = intervalOf(share);
    const credit = share.burst * interval;
    const longestWait = Math.floor(Math.max(0, Math.min(share.longestWait, (deadline - now) / 3)));
    const latest = now + credit + longestWait - interval;
    if (fullAt < now) await this.#raise(bucket, 'fullAt', now);
    const taken = fullAt <= latest && (await this.#advance(bucket, 'fullAt', recent.length * interval, latest));
    if (taken) return Math.max(Number(taken.fullAt) - credit, now + (share.linger ?? 0));
    if (bucket === 'Describe') return deferred(bucket, share.longestWait);

    // Requests that are put off are told to come back one by one, at the rate at which the bucket fills.
    const earliest = now + Math.floor(longestWait / 2);
    if (Number(item?.queuedUntil ?? 0) < earliest) await this.#raise(bucket, 'queuedUntil', earliest);
    const queued = await this.#advance(bucket, 'queuedUntil', interval, Number.MAX_SAFE_INTEGER);
    return deferred(bucket, Number(queued?.queuedUntil ?? earliest) - now);
  }

  #keyOf(bucket: Bucket): Key {
    return { pk: PACING_PARTITION, sk: `${this.#allowance}#${bucket}` };
  }

  #raise(bucket: Bucket, path: string, value: number): Promise<unknown> {
    return this.#table.update(this.#keyOf(bucket), [{ path, set: value }, FORMAT], {
      any: [
        { path, is: 'absent' },
        { path, is: '<', value },
      ],
    });
  }

  #advance(bucket: Bucket, path: string, add: number, latest: number): Promise<Item | undefined> {
    return this.#table.update(this.#keyOf(bucket), [{ path, add }], { path, is: '<=', value: latest });
  }
}
