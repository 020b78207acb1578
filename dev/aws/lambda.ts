import { randomUUID } from 'node:crypto';
import type { FunctionDefinition } from '../../deploy/stack/service.ts';
import { SECOND, systemClock } from '../../lib/clock.ts';
import { within } from '../../lib/timeouts.ts';

export type Invoke = (event: unknown) => Promise<unknown>;

const throughJson = (value: unknown): unknown => JSON.parse(JSON.stringify(value ?? null));

/**
 * Loads a function's handler, to be called as Lambda calls it: JSON in and out, with a context and a time limit.
 * An execution environment serves one invocation at a time, and one that timed out is not used again.
 */
export async function loadFunction(functionName: string, { handler, timeout }: FunctionDefinition): Promise<Invoke> {
  const [, folder, file, exported] = /^functions\/([^/]+)\/([^/]*)handler\.(\w+)$/.exec(handler) ?? [];
  if (!exported) throw new Error(`serverless.yml: the file of ${functionName} must match functions/*/*handler.ts`);
  // esbuild bundles every file that this pattern can name.
  const module = await import(`../../functions/${folder}/${file}handler.ts`);

  const idleEnvironments: string[] = [];

  return async (event) => {
    const logStreamName = idleEnvironments.pop() ?? randomUUID();
    const deadline = Date.now() + timeout * SECOND;
    const context = {
      functionName,
      logStreamName,
      awsRequestId: randomUUID(),
      getRemainingTimeInMillis: () => deadline - Date.now(),
    };
    try {
      const invocation = module[exported](throughJson(event), context);
      return throughJson(
        await within(systemClock, timeout * SECOND, `Task timed out after ${timeout} seconds`, invocation),
      );
    } finally {
      if (Date.now() < deadline) idleEnvironments.push(logStreamName);
    }
  };
}
