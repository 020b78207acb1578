import { SECOND } from '../../../lib/clock.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import type { PendingClaim } from '../request/pending-claim.ts';
import { sourceNameOf } from '../request/source.ts';
import { classesToAdmit } from './budget.ts';
import type { FirstCall } from './create.ts';
import { makeFirstCall, prepareFirstCall, provisioningMessage } from './create.ts';
import { viewWithoutNamesake } from './namesake.ts';
import type { ClaimScope, ProvisionScope, StepResult } from './scope.ts';
import { proceed } from './scope.ts';

/** No volume can be made, bound, used and given up in less time than this. */
const READS_HOLD = 5 * SECOND;

/** A new claim's first call, prepared before the lease, so that one ledger write takes the lease and records it. */
export interface HeadStart extends FirstCall {
  claim: Claim;
  /** Until then, the reads that it rests on are as good as reads under the lease. */
  until: number;
}

/**
 * Returns undefined unless the claim, which has no ledger entry and was read after `readAt`, is a plain case. Any other,
 * and any problem, is left to the steps under the lease.
 */
export async function prepareHeadStart(
  scope: ClaimScope,
  { claim, pending, readAt }: { claim: Claim; pending: PendingClaim; readAt: number },
): Promise<HeadStart | undefined> {
  const view = viewWithoutNamesake(scope, claim);
  // A shortened name may be another claim's too, which only a live read rules out.
  const nameIsFree = view !== undefined && !scope.driverSettings.volumeNameUuidLength;
  // A source must be protected under the lease, and a class that has an owner may be closed by it.
  const needsLease = sourceNameOf(claim) || pending.storageClass?.metadata.ownerReferences?.length;
  if (!nameIsFree || needsLease || classesToAdmit(scope, claim, pending) || !scope.driverGate.isLeader)
    return undefined;

  const first = await prepareFirstCall(scope, claim, pending, { absentAt: view.resourceVersion }).catch(
    () => undefined,
  );
  const until = readAt + READS_HOLD;
  return first && scope.clock.now() < until ? { ...first, claim, until } : undefined;
}

/**
 * Makes the call, unless another worker may have provisioned the claim since the view was taken. Every worker records the
 * same Event before its first call, so only the first finds it new.
 */
export async function takeHeadStart(scope: ProvisionScope, headStart: HeadStart): Promise<StepResult> {
  const isFirst = await scope.recorder.once('Provisioning', provisioningMessage(scope.claimKey));
  if (isFirst && scope.clock.now() < headStart.until) return makeFirstCall(scope, headStart.claim, headStart);
  await scope.lease.checkpoint(undefined);
  return proceed;
}
