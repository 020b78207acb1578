import type { Concern } from '../config/schema.ts';
import type { Cluster } from '../runtime.ts';
import type { Hint } from './message.ts';
import type { Outcome } from './outcome.ts';

/** All that a reconciler may touch while it works on one key. */
export interface Context extends Cluster {
  concern: Concern;
  /** The batch's messages for this key: never empty. */
  messageIds: readonly string[];
  /** One hop of fan-out to other keys. Never a retry: Lambda stops a chain of sends as recursion. */
  wake(hints: readonly Hint[]): Promise<void>;
}

/** Reads live state and moves it a step on. A thrown error is a `retry`. */
export type Reconciler = (context: Context, key: Hint) => Promise<Outcome>;
