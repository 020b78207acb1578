import { readClusterRestoredAt } from '../../../lib/ledger/mark.ts';
import { type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import { nextRepair, nextStep } from './decide.ts';
import { type BoundHold, type HoldScope, readHoldObjects } from './observe.ts';
import { performRepair, performStep, RETRY_SOON } from './perform.ts';

/** More than the longest path takes: from a PV that is being deleted to the end of its hold. */
const MAX_STEPS = 12;

export const isBoundHold = (outcome: BoundHold | Result): outcome is BoundHold => 'hold' in outcome;

/** Repairs the PV `name` and its placeholder. Returns their hold, or a result if there is none or it must wait. */
export async function repairHold(scope: HoldScope, name: string): Promise<BoundHold | Result> {
  for (let steps = 0; steps < MAX_STEPS; steps++) {
    const repair = nextRepair(await readHoldObjects(scope.kube, name), scope.clock.now());
    const outcome = repair.do === 'proceed' ? repair.held : await performRepair(scope, repair);
    if (outcome) return outcome;
  }
  return requeueAfter(RETRY_SOON, 'its PV keeps changing');
}

/** Reconciles the hold on the PV `name`, whether the trash or pv-save placed it. */
export async function reconcileHold(scope: HoldScope, name: string): Promise<Result> {
  for (let steps = 0; steps < MAX_STEPS; steps++) {
    const now = scope.clock.now();
    const held = await repairHold(scope, name);
    if (!isBoundHold(held)) return held;
    const step = nextStep(held, now, await readClusterRestoredAt(scope));
    const result = await performStep(scope, step, held, now);
    if (result) return result;
  }
  return requeueAfter(RETRY_SOON, 'its PV keeps changing');
}
