import type { CommandScope } from '../../../lib/commands/hooks.ts';
import { InputError } from '../../../lib/errors.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { isConflict, isForbidden, isNotFound } from '../../../lib/kube/errors.ts';
import { type Claim, isTerminating } from '../../../lib/kube/objects.ts';
import { claims, namespaces, persistentVolumes } from '../../../lib/kube/resources.ts';
import { viewName } from '../../../lib/runtime/view.ts';
import { removeTrashFinalizer } from '../claim/finalize.ts';
import { type BoundHold, type HeldVolume, type HoldScope, readBoundClaim } from '../hold/observe.ts';
import { RESTORING } from '../names.ts';
import { bindToClaim, prepareAndBind, readRestoreSource, restoreMetadata } from '../restore/bind.ts';
import { describeRefusal, whyIncompatible } from '../restore/checks.ts';
import { listHolds } from './list.ts';
import {
  awaitBound,
  type Destination,
  emptyReport,
  findOrCreate,
  putBack,
  type Restored,
  restoredClaim,
} from './make-claim.ts';
import { ensureVolumeKept, finalizeIfAllowed, type Restorer } from './replace.ts';
import { holdScopeOf, NoLongerHeldError, removeLeftovers, withHold } from './with-hold.ts';

const restorerOf = (scope: HoldScope, held: BoundHold): Restorer => ({
  kube: scope.kube,
  clock: scope.clock,
  whyIncompatible: async (claim) => whyIncompatible(claim, await readRestoreSource(scope.kube, held, claim)),
  ensureVolumeKept: (claim) => ensureVolumeKept(scope, claim, held.hold.keepMs),
  finalize: (claim) => finalizeIfAllowed(scope, claim),
});

async function bindAfterRereading(scope: HoldScope, claim: Claim, pvName: string): Promise<void> {
  await withHold(scope, pvName, async (held) => {
    const live = await scope.kube.get(claims, claim.metadata);
    if (!live || isTerminating(live))
      throw new InputError(`the claim ${viewName(claim.metadata)} was deleted meanwhile`);
    await prepareAndBind(scope, held, live);
  });
}

/**
 * Binds the PV to the claim, and returns false if the PV has gone to another. `readBefore` is the hold as it was before
 * this command made the claim. If the user may not edit PVs and `byController` is set, the controller binds it.
 */
async function bindOrDelegate(
  scope: HoldScope,
  claim: Claim,
  { readBefore, byController }: { readBefore?: BoundHold; byController: boolean },
): Promise<boolean> {
  const { kube } = scope;
  const { volumeName: name = '' } = claim.spec;
  const retryAfterConflict = (error: unknown): Promise<void> =>
    isConflict(error) || isNotFound(error) ? bindAfterRereading(scope, claim, name) : Promise.reject(error);
  try {
    await (readBefore
      ? bindToClaim(scope, readBefore, claim).catch(retryAfterConflict)
      : bindAfterRereading(scope, claim, name));
    return true;
  } catch (error) {
    if (byController && isForbidden(error)) {
      if (readBefore) await kube.update(claims, claim, () => ({ metadata: { annotations: { [RESTORING]: null } } }));
      return true;
    }
    if (!(error instanceof NoLongerHeldError)) throw error;
    const holder = await readBoundClaim(kube, await kube.get(persistentVolumes, { name }));
    return holder?.metadata.uid === claim.metadata.uid;
  }
}

async function readNamespaceUid(kube: Kube, name: string): Promise<string> {
  const space = await kube.getShared(namespaces, { name });
  if (space && !isTerminating(space)) return space.metadata.uid;
  throw new InputError(
    `the namespace ${name} ${space ? 'is being deleted. When it has gone' : 'does not exist. First'}, run: kubectl create namespace ${name}`,
  );
}

/** Makes the claim again. If the volume cannot be had, a claim that this made is removed. */
export async function restore(command: CommandScope, listed: HeldVolume, into: Destination): Promise<Restored> {
  const scope = holdScopeOf(command);
  const { kube } = scope;
  const report = emptyReport(listed, into);
  const { pv: pvName, namespace } = report;
  const byController = (await readNamespaceUid(kube, namespace)) === listed.hold.namespaceUid;
  const held = await withHold(scope, pvName, async (held) => {
    if (isTerminating(held.pv))
      throw new InputError(describeRefusal(held, 'is being deleted, and waits for its finalizers'));
    if (!byController) await kube.patch(persistentVolumes, held.pv, {}, { dryRun: true });
    return held;
  });

  // These marks let this command bind the claim at once. `RESTORING` tells the controller to leave that to the command.
  const { metadata, spec } = restoredClaim(listed, report, into);
  const { finalizers, annotations: marks } = restoreMetadata(scope);
  const annotations = { ...metadata.annotations, ...marks, [RESTORING]: '' };
  const draft = { metadata: { ...metadata, finalizers, annotations }, spec };
  const { claim, isNew } = await findOrCreate(restorerOf(scope, held), held, draft, into, report).catch(
    (cause: unknown) =>
      putBack(report, cause, async (asidePv) => {
        const [aside] = await listHolds(command, (_hold, name) => name === asidePv);
        return aside && restore(command, aside, { namespace, name: report.claim, putBackFor: pvName });
      }),
  );
  if (!(await bindOrDelegate(scope, claim, { readBefore: isNew ? held : undefined, byController }))) {
    if (isNew) {
      // The PV has left the trash, so nobody can give it to this claim any more, and it need not wait for the controller.
      await removeTrashFinalizer(kube, claim);
      await kube.delete(claims, claim);
    }
    throw new NoLongerHeldError(pvName);
  }
  await removeLeftovers(scope, listed);
  await awaitBound(scope, claim);
  return report;
}
