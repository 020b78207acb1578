import { once } from 'node:events';
import { toYaml } from '../../../../lib/commands/format.ts';
import type { AuditReport } from '../report.ts';

/** The text of 50,000 findings, and what it is made from, would take more memory than the audit itself. */
const AT_A_TIME = 500;

export function* inBatches<T>(all: readonly T[]): Generator<T[]> {
  for (let from = 0; from < all.length; from += AT_A_TIME) yield all.slice(from, from + AT_A_TIME);
}

/** Waits for a slow reader, so that the text is not all held in a buffer. A reader that has gone, as `head` does, is no error. */
export async function printLines(output: string | Iterable<string>): Promise<void> {
  for (const lines of typeof output === 'string' ? [output] : output) {
    console.log(lines);
    if (process.stdout.writableNeedDrain && !(await once(process.stdout, 'drain').catch(() => false))) return;
  }
}

/** Yields whole lines. */
export function* renderYaml({ findings, ...rest }: AuditReport): Generator<string> {
  yield toYaml(rest);
  yield findings.length > 0 ? 'findings:' : 'findings: []';
  yield* inBatches(findings).map((batch) => toYaml(batch));
}
