import { type Clock, MINUTE, systemClock } from './clock.ts';
import { errorMessage } from './errors.ts';

/** Asks until the answer is truthy. On giving up it says what it waited for, and the last error. */
export async function until(
  what: string,
  check: () => Promise<unknown>,
  timeout = 2 * MINUTE,
  clock: Clock = systemClock,
): Promise<void> {
  const deadline = clock.now() + timeout;
  let cause = '';
  while (clock.now() < deadline) {
    try {
      if (await check()) return;
    } catch (error) {
      cause = `: ${errorMessage(error)}`;
    }
    await clock.sleep(100);
  }
  throw new Error(`gave up waiting for ${what}${cause}`);
}
