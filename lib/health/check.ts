import { section, table } from '../commands/format.ts';
import { errorMessage } from '../errors.ts';

/** The result of any check that `doctor`, `status`, `adopt` or `deploy` makes. */
export interface CheckResult {
  /** Only a `fault` makes a command fail or refuse. `unknown`: the command has no way to tell. */
  result: 'ok' | 'warning' | 'unknown' | 'fault';
  detail: string;
  fix?: string;
  /** Shell commands that carry out the fix. */
  commands?: string[];
}

/** A row of a command's output. */
export type Check = CheckResult & { name: string };

export const ok = (detail: string): CheckResult => ({ result: 'ok', detail });
export const unknown = (detail: string): CheckResult => ({ result: 'unknown', detail });
export const warning = (detail: string, fix?: string): CheckResult => ({ result: 'warning', detail, fix });
export const fault = (detail: string, fix?: string): CheckResult => ({ result: 'fault', detail, fix });

export const isFault = ({ result }: CheckResult): boolean => result === 'fault';

const WORST_FIRST: CheckResult['result'][] = ['fault', 'warning', 'unknown', 'ok'];

export const worstFirst = (results: CheckResult[]): CheckResult[] =>
  results.toSorted((a, b) => WORST_FIRST.indexOf(a.result) - WORST_FIRST.indexOf(b.result));

/** Runs a check. If it throws, the error is a fault with this `fix`. */
export async function check(name: string, fix: string, run: () => Promise<CheckResult>): Promise<Check> {
  return { name, ...(await run().catch((error: unknown) => fault(errorMessage(error), fix))) };
}

/** Runs a check that must not block a command by failing itself. If it throws, the error is a warning. */
export async function checkOrWarn(name: string, run: () => Promise<CheckResult>): Promise<Check> {
  return {
    name,
    ...(await run().catch((error: unknown) => warning(`It could not be checked: ${errorMessage(error)}`))),
  };
}

/** Runs a search that gets a row only for what it finds, or if it throws. */
export async function search(name: string, run: () => Promise<CheckResult[]>): Promise<Check[]> {
  const results = await run().catch((error: unknown) => [unknown(`It could not be checked: ${errorMessage(error)}`)]);
  return results.map((result) => ({ name, ...result }));
}

export function checkLines(checks: Check[]): string[] {
  const rows = checks.map(({ name, result, detail }) => [name, result, detail]);
  const fixes = checks.flatMap(({ name, fix }) => (fix ? [`${name}: ${fix}`] : []));
  return [...table(['CHECK', 'RESULT', 'DETAIL'], rows), ...section('To fix', fixes)];
}
