import { errorMessage } from '../../../lib/errors.ts';

export interface Verdict {
  /** Only a `fault` makes the exit code 1. `unknown`: it cannot be told from here. */
  result: 'ok' | 'warning' | 'unknown' | 'fault';
  detail: string;
  fix?: string;
}

export type Check = Verdict & { name: string };

export const ok = (detail: string): Verdict => ({ result: 'ok', detail });
export const fault = (detail: string, fix: string): Verdict => ({ result: 'fault', detail, fix });

/** An error is a fault, with `fix` as its cure. */
export async function check(name: string, fix: string, run: () => Promise<Verdict>): Promise<Check> {
  return { name, ...(await run().catch((error: unknown) => fault(errorMessage(error), fix))) };
}
