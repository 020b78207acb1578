import { setTimeout as sleep } from 'node:timers/promises';

export { sleep };

/** Repeats `check` until it stops throwing. The limit is generous: it ends a hang, and measures nothing. */
export async function eventually<T>(check: () => T | Promise<T>, timeout = 45_000): Promise<T> {
  const deadline = Date.now() + timeout;
  for (let pause = 50; ; pause = Math.min(500, pause * 1.5)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(pause);
    }
  }
}

/** Fails if `check` throws at any point in `duration`. */
export async function consistently(check: () => unknown, duration = 2000) {
  const end = Date.now() + duration;
  do {
    await check();
    await sleep(250);
  } while (Date.now() < end);
  await check();
}
