import { SECOND, systemClock } from './clock.ts';
import { waitAtMost } from './timeouts.ts';

const RETRY_INTERVAL = 30 * SECOND;
/** How long callers wait for a renewal before they go on with the credentials that they have. */
const MAX_WAIT = SECOND / 2;

interface Renewable<T> {
  load(): Promise<T>;
  /** Returns when to renew credentials whose load began at `began`. */
  renewAt(credentials: T, began: number): number;
  /** Credentials that are no longer usable are never returned: callers wait for new ones, or get the error. */
  isUsable?(credentials: T): boolean;
  /** Is told of a failed renewal while the old credentials stay in use. */
  onError(error: unknown): void;
}

/**
 * Returns a function that gives the current credentials. It renews them when a call finds them old, because a timer
 * would not fire while Lambda has the process frozen.
 */
export function renewing<T>({ load, renewAt, isUsable = () => true, onError }: Renewable<T>): () => Promise<T> {
  let current: { credentials: T; renewAt: number } | undefined;
  let loading: Promise<T> | undefined;
  let briefWait: Promise<unknown> | undefined;
  let retryAt = 0;

  const renew = (): Promise<T> => {
    const began = Date.now();
    loading = load()
      .then((credentials) => {
        current = { credentials, renewAt: renewAt(credentials, began) };
        return credentials;
      })
      .finally(() => {
        loading = undefined;
      });
    return loading;
  };

  return async () => {
    if (!current || !isUsable(current.credentials)) {
      const credentials = await (loading ?? renew());
      // That load may have begun before a freeze.
      return isUsable(credentials) ? credentials : (loading ?? renew());
    }
    if (Date.now() >= Math.max(current.renewAt, retryAt)) {
      retryAt = Date.now() + RETRY_INTERVAL;
      briefWait = waitAtMost(systemClock, MAX_WAIT, renew().catch(onError));
    }
    await briefWait;
    return current.credentials;
  };
}
