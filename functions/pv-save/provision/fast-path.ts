import { SECOND } from '../../../lib/clock.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import { findView, type View } from '../../../lib/runtime/view.ts';
import { VOLUMES_BY_NAME } from '../indexes.ts';
import { volumeName } from '../names.ts';
import type { PendingClaim } from '../request/prepare.ts';
import { sourceNameOf } from '../request/source.ts';
import { classesToAdmit, type FirstCall, prepareFirstCall, provisioningMessage } from './create.ts';
import { isReservedFor, nextStep, type Observed, type Step } from './decide.ts';
import type { ClaimScope, ProvisionScope } from './scope.ts';
import { allowedStep } from './sidecar.ts';

/** Returns the bridge's view if it shows that no PV has the name which the claim's PV is to have. */
function viewOfFreeName({ views, driverSettings }: ClaimScope, claim: Claim): View | undefined {
  const view = findView(views, VOLUMES_BY_NAME, volumeName(claim.metadata.uid, driverSettings));
  return view?.names.length === 0 ? view : undefined;
}

/**
 * Whether the claim's PV is saved, so that only Kubernetes' binder has work left. The binder falls behind in a burst,
 * and the sweep enqueues every unbound claim. With a stale view, this is checked again under the lease.
 */
export async function awaitsBinding(scope: ClaimScope, claim: Claim): Promise<boolean> {
  if (viewOfFreeName(scope, claim)) return false;
  const name = volumeName(claim.metadata.uid, scope.driverSettings);
  // A read that fails is repeated under the lease, where the failure is recorded and backs off.
  const pv = await scope.kube.get(persistentVolumes, { name }).catch(() => undefined);
  return pv !== undefined && isReservedFor(pv, claim);
}

/** Too short for another worker's PV to be made, bound and deleted since the reads. */
const MAX_READ_AGE = 5 * SECOND;

/**
 * A new claim's first step, chosen and prepared before the lease, so that one ledger write takes the lease and records
 * it.
 */
export interface FastPath {
  step: Step;
  call: FirstCall;
  /** Until then, the reads behind the step are as good as reads under the lease. */
  validUntil: number;
}

/**
 * What `observe` would find under the lease, from the reads before it and the bridge's view. Undefined if those cannot
 * tell.
 */
function observeBeforeLease(scope: ClaimScope, claim: Claim, pending: PendingClaim): Observed | undefined {
  const view = viewOfFreeName(scope, claim);
  // A shortened name may be another claim's too, which only a live read rules out.
  if (!view || scope.driverSettings.volumeNameUuidLength) return undefined;
  return { now: scope.clock.now(), state: undefined, claim, pending, resourceVersion: view.resourceVersion };
}

/**
 * Whether something must happen under the lease before the request is recorded. A source must be protected, a class
 * that has an owner must be read again since the owner may close it, and a class that is newer than the claim must be
 * charged.
 */
const needsLeaseFirst = (scope: ClaimScope, claim: Claim, pending: PendingClaim): boolean =>
  Boolean(
    sourceNameOf(claim) ||
      pending.storageClass?.metadata.ownerReferences?.length ||
      classesToAdmit(scope, claim, pending),
  );

/**
 * Runs the state machine before the lease, for a claim that has no ledger entry and was read after `readAt`. Returns
 * undefined unless the step is a plain `create`. Any other step, and any error, is met again under the lease.
 */
export async function prepareFastPath(
  scope: ClaimScope,
  { claim, pending, readAt }: { claim: Claim; pending: PendingClaim; readAt: number },
): Promise<FastPath | undefined> {
  const observed = observeBeforeLease(scope, claim, pending);
  const step = observed && allowedStep(nextStep(observed), observed, scope.driverGate);
  if (step?.do !== 'create' || needsLeaseFirst(scope, claim, pending)) return undefined;
  const call = await prepareFirstCall(scope, claim, pending, { absentAt: step.absentAt }).catch(() => undefined);
  const validUntil = readAt + MAX_READ_AGE;
  return call && scope.clock.now() < validUntil ? { step, call, validUntil } : undefined;
}

/**
 * Whether the step still holds now that the lease is taken. If not, its request is taken out of the ledger. Another
 * worker may have provisioned the claim since the view was taken, but every worker records the same Event before its
 * first call, so only the first finds that Event new.
 */
export async function confirmFastPath(scope: ProvisionScope, { validUntil }: FastPath): Promise<boolean> {
  const isFirst = await scope.recorder.once('Provisioning', provisioningMessage(scope.claimKey));
  if (isFirst && scope.clock.now() < validUntil) return true;
  await scope.lease.checkpoint(undefined);
  return false;
}
