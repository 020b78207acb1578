import { resizerOf } from '../../lib/backends/ownership.ts';
import { SECOND } from '../../lib/clock.ts';
import type { Claim, PersistentVolume } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { done, type Result, requeueAfter } from '../../lib/runtime/result.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { needsNodeExpansion, preResizeCapacityOf } from './expansion.ts';
import { PRE_RESIZE_CAPACITY } from './names.ts';
import { type ManagedVolume, readVolume } from './observe.ts';
import { partialMessageOf, partialParametersOf } from './partial-parameters.ts';
import { describePartial, partialCondition } from './status.ts';

const BINDER_POLL = { start: SECOND, max: 60 * SECOND };

/**
 * Makes a claim's `PartiallyModified` condition match its PV's annotation, which may be from an earlier claim or have
 * been edited. A modification begins with a write to the claim, so if one began after `claim` was read, the patch
 * conflicts. Returns the claim as it then is, and its volume if that was read.
 */
export async function syncPartialCondition(
  scope: Scope,
  claim: Claim,
): Promise<{ claim: Claim; volume?: ManagedVolume }> {
  const { volumeName } = claim.spec;
  // A modification that is under way writes the condition itself when it ends.
  if (!volumeName || claim.status?.modifyVolumeStatus) return { claim };
  const volume = await readVolume(scope, volumeName, claim.metadata.uid);
  if (!volume) return { claim };
  const left = Object.keys(partialParametersOf(volume.pv));
  const isInSync = partialMessageOf(claim) === (left.length > 0 ? describePartial(left) : undefined);
  if (isInSync || !(await scope.gate(volume.driver)).isLeader) return { claim, volume };
  const status = scope.statusOf(claims, claim);
  await status.patch(partialCondition(left)(claim, scope.clock.now()));
  return { claim: status.object, volume };
}

/** Removes `PRE_RESIZE_CAPACITY` once the node has expanded the file system, unless the PV has grown again since. */
async function clearPreResizeCapacity({ kube, settings, gate }: Scope, pv: PersistentVolume): Promise<void> {
  const driver = resizerOf(pv, settings.drivers);
  if (!driver || !pv.spec.claimRef?.uid || preResizeCapacityOf(pv) === undefined || !(await gate(driver)).isLeader)
    return;
  const claim = await kube.get(claims, { name: '', ...pv.spec.claimRef });
  await kube.update(persistentVolumes, pv, (live) =>
    live.spec.claimRef?.uid !== claim?.metadata.uid || needsNodeExpansion(live, claim)
      ? undefined
      : { metadata: { annotations: { [PRE_RESIZE_CAPACITY]: null } } },
  );
}

/** Keeps a PV's two annotations, which outlive a claim, in step with the claim that it has now. */
export async function reconcilePv(scope: Scope): Promise<Result> {
  const pv = await scope.kube.get(persistentVolumes, scope.request);
  if (!pv) return done;
  await clearPreResizeCapacity(scope, pv);
  const { claimRef } = pv.spec;
  if (!claimRef?.uid || Object.keys(partialParametersOf(pv)).length === 0) return done;
  const claim = await scope.kube.get(claims, { name: '', ...claimRef });
  if (claim?.status?.phase === 'Pending') return requeueAfter(BINDER_POLL, 'its claim is not bound yet');
  if (claim) await syncPartialCondition(scope, claim);
  return done;
}
