import type { LastCall } from './state.ts';

/**
 * For a target that the claim's status shows as in progress. Only the ledger can vouch that its call has ended,
 * so a call that another resizer began counts as uncertain.
 */
export function mayBeRunning(last: LastCall | undefined, target: string): boolean {
  return last?.target !== target || last.uncertain;
}
