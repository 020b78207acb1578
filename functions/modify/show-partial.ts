import { SECOND } from '../../lib/clock.ts';
import type { Claim, PersistentVolume } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { done, type Result, requeueAfter } from '../../lib/runtime/result.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { managedVolumeOf } from './observe.ts';
import { partialMessageOf, partialParametersOf } from './partial-parameters.ts';
import { describePartial, leftBehind } from './status.ts';

const BINDER_POLL = { start: SECOND, max: 60 * SECOND };

/**
 * Makes a claim's condition say what its PV's annotation says, for a PV that has outlived a claim or has been edited.
 * The PV is read after the claim, and a modification begins with a write to the claim, so the patch conflicts with one.
 * Returns the claim as it then is.
 */
export async function showPartial(scope: Scope, claim: Claim): Promise<Claim> {
  const { volumeName } = claim.spec;
  // An unfinished change is in the status already, and its end writes the condition.
  if (!volumeName || claim.status?.modifyVolumeStatus) return claim;
  const pv = await scope.kube.get(persistentVolumes, { name: volumeName });
  const managed = pv && pv.spec.claimRef?.uid === claim.metadata.uid && managedVolumeOf(scope, pv);
  if (!managed) return claim;
  const left = Object.keys(partialParametersOf(pv));
  const isShown = partialMessageOf(claim) === (left.length > 0 ? describePartial(left) : undefined);
  if (isShown || !(await scope.gate(managed.driver)).isLeader) return claim;
  const status = scope.statusOf(claims, claim);
  await status.patch(leftBehind(left)(claim, scope.clock.now()));
  return status.object;
}

export async function showPartialOf(scope: Scope, pv: PersistentVolume): Promise<Result> {
  const { claimRef } = pv.spec;
  if (!claimRef?.uid || Object.keys(partialParametersOf(pv)).length === 0) return done;
  const claim = await scope.kube.get(claims, { name: '', ...claimRef });
  if (claim?.status?.phase === 'Pending') return requeueAfter(BINDER_POLL, 'its claim is not bound yet');
  if (claim) await showPartial(scope, claim);
  return done;
}
