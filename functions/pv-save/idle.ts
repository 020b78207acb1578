import type { Entry } from '../../lib/ledger/entries.ts';
import type { Context } from '../../lib/loop/context.ts';
import { leaseHeld } from '../../lib/loop/gate.ts';
import { done, type Outcome } from '../../lib/loop/outcome.ts';

/** Removes an entry that has nothing to remember and whose work is no longer wanted. */
export async function dropIdle({ entries, clock }: Context, entry: Entry): Promise<Outcome> {
  const leased = (entry.leasedUntil ?? 0) > clock.now();
  return !leased && (await entries.remove(entry)) ? done : leaseHeld;
}
