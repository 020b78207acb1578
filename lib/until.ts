import { type Clock, MINUTE, systemClock } from './clock.ts';
import { errorMessage } from './errors.ts';

/** Returns the first truthy answer, or undefined if there is none in time. An error ends it. */
export async function poll<T>(
  clock: Clock,
  timeout: number,
  ask: () => Promise<T>,
  pause = 100,
): Promise<T | undefined> {
  for (const deadline = clock.now() + timeout; clock.now() < deadline; await clock.sleep(pause)) {
    const answer = await ask();
    if (answer) return answer;
  }
  return undefined;
}

/** Like `poll`, but goes on after an error. On giving up it says what it waited for, and the last error. */
export async function until(
  what: string,
  check: () => Promise<unknown>,
  timeout = 2 * MINUTE,
  clock: Clock = systemClock,
): Promise<void> {
  let cause = '';
  const isDone = await poll(clock, timeout, async () => {
    try {
      return await check();
    } catch (error) {
      cause = `: ${errorMessage(error)}`;
      return false;
    }
  });
  if (!isDone) throw new Error(`gave up waiting for ${what}${cause}`);
}
