import type { Code } from '../../lib/backends/backend.ts';
import type { Operation } from './state.ts';

export type Severity =
  /** The call may still be running. The same target is repeated until the driver gives another kind of answer. */
  | 'non-final'
  /** It has ended, perhaps half done. */
  | 'final'
  /** The driver will not do it. */
  | 'infeasible';

const NON_FINAL: Code[] = ['Canceled', 'DeadlineExceeded', 'Unavailable', 'ResourceExhausted', 'Aborted'];
const INFEASIBLE: Record<Operation, Code[]> = {
  modify: ['InvalidArgument'],
  expand: ['InvalidArgument', 'OutOfRange', 'NotFound'],
};

export function severityOf(operation: Operation, code: Code): Severity {
  if (NON_FINAL.includes(code)) return 'non-final';
  return INFEASIBLE[operation].includes(code) ? 'infeasible' : 'final';
}
