import type { TenantScope } from '../../../lib/commands/hooks.ts';
import { InputError } from '../../../lib/errors.ts';
import { addingFinalizer, hasFinalizer, removingFinalizer } from '../../../lib/kube/finalizers.ts';
import { type Claim, isTerminating } from '../../../lib/kube/objects.ts';
import { claims, events } from '../../../lib/kube/resources.ts';
import { viewName } from '../../../lib/runtime/view.ts';
import { FALLBACK_KEEP_TIME, keepAnnotationOf, keepTimeText, parseKeepTime } from '../claim/keep-time.ts';
import type { HeldVolume } from '../hold/observe.ts';
import { COVERED_FOR, KEEP_DELETED, RESTORED_FROM, TRASH_FINALIZER } from '../names.ts';
import { trashedVolumes } from '../published/trashed-volume.ts';
import { RESTORE_REFUSED } from '../restore/bind.ts';
import { whyIncompatible } from '../restore/checks.ts';
import { listPublished } from './list.ts';
import {
  awaitBound,
  type Destination,
  emptyReport,
  findOrCreate,
  putBack,
  type Restored,
  restoredClaim,
} from './make-claim.ts';
import type { Restorer } from './replace.ts';
import { awaitAnswer, NoLongerHeldError } from './with-hold.ts';

const isKeptByTrash = (claim: Claim): boolean =>
  claim.status?.phase === 'Bound'
    ? claim.metadata.annotations?.[COVERED_FOR] !== undefined
    : hasFinalizer(claim, TRASH_FINALIZER);

/** Whether the claim's annotations promise its volume `keepMs` or more. */
function isKeptFor(claim: Claim, keepMs: number): boolean {
  const shown = claim.metadata.annotations?.[COVERED_FOR] ?? '0';
  return [shown, keepAnnotationOf(claim) ?? shown].every((time) => (parseKeepTime(time) ?? keepMs) >= keepMs);
}

/**
 * Makes sure that the trash will keep the claim's volume. A tenant cannot read the settings that decide this, and the
 * claim's annotation may be out of date. So this removes the annotation, and waits for the controller to write it
 * again, which also proves that the controller is running. For a claim that is not Bound the finalizer serves instead,
 * unless it is being restored.
 */
async function ensureVolumeKept(scope: TenantScope, claim: Claim, keepMs = FALLBACK_KEEP_TIME): Promise<void> {
  if (isTerminating(claim)) return;
  const { kube } = scope;
  const asking = isKeptFor(claim, keepMs) ? {} : { [KEEP_DELETED]: keepTimeText(keepMs) };
  const keepsFinalizer = claim.status?.phase === 'Bound' || claim.metadata.annotations?.[RESTORED_FROM] !== undefined;
  const unmarking = keepsFinalizer ? undefined : removingFinalizer(claim, TRASH_FINALIZER);
  const asked = await kube.patch(claims, claim, {
    metadata: { ...unmarking?.metadata, annotations: { ...asking, [COVERED_FOR]: null } },
  });
  const isSafe = await awaitAnswer(scope, async () => {
    const live = await kube.get(claims, claim.metadata);
    return !live || isKeptByTrash(live);
  });
  if (isSafe) return;
  await kube.update(claims, asked, (live) => ({
    metadata: {
      ...(unmarking && !isTerminating(live) ? addingFinalizer(live, TRASH_FINALIZER)?.metadata : {}),
      annotations: { [KEEP_DELETED]: keepAnnotationOf(claim) ?? null },
    },
  }));
  throw new InputError(
    `Stowage has not confirmed that the volume of the claim ${viewName(claim.metadata)} would go to the trash, so it was not replaced. ` +
      'Stowage may be down, or the trash switched off for it. Run this again once Stowage is up, delete the claim yourself, or restore with --name NAME',
  );
}

/** Returns why the controller will not give the claim its PV, once that is known. */
async function readRefusal({ kube }: TenantScope, { metadata, spec }: Claim): Promise<Error | undefined> {
  const { namespace, uid } = metadata;
  const { volumeName: name = '' } = spec;
  // The order of these reads matters: the controller annotates the claim before the TrashedVolume goes.
  const entry = await kube.get(trashedVolumes, { namespace, name });
  const live = await kube.get(claims, metadata);
  if (!live || isTerminating(live)) return new InputError(`the claim ${viewName(metadata)} was deleted meanwhile`);
  if (live.metadata.annotations?.[RESTORED_FROM] !== undefined) return undefined;
  if (!entry) return new NoLongerHeldError(name);
  const fieldSelector = `involvedObject.uid=${uid},reason=${RESTORE_REFUSED}`;
  const [refusal] = await kube.list(events, { namespace, fieldSelector });
  return refusal && new InputError(refusal.message);
}

/**
 * Creates the claim again, naming its PV, and waits for the controller to bind it. The controller checks it like any
 * tenant's claim, so nothing here can obtain another tenant's volume. A new claim that it refuses is removed.
 */
export async function restoreAsTenant(scope: TenantScope, listed: HeldVolume, into: Destination): Promise<Restored> {
  const { kube, clock } = scope;
  const report = emptyReport(listed, into);
  const { namespace } = report;
  if (namespace !== listed.hold.claim.metadata.namespace)
    throw new InputError('only someone who may edit PVs can restore a volume into another namespace');
  const restorer: Restorer = {
    kube,
    clock,
    // The controller knows whether the class allows expansion.
    whyIncompatible: async (claim) => whyIncompatible(claim, { ...listed, namespaceUid: undefined, expandable: true }),
    ensureVolumeKept: (claim) => ensureVolumeKept(scope, claim, listed.hold.keepMs),
  };
  const undo = (cause: unknown): Promise<never> =>
    putBack(report, cause, async (pvName) => {
      const read = async (): Promise<HeldVolume | undefined> =>
        (await listPublished(kube, namespace, (_hold, name) => name === pvName))[0];
      const aside = await awaitAnswer(scope, read);
      return aside && restoreAsTenant(scope, aside, { name: report.claim, putBackFor: report.pv });
    });

  const draft = restoredClaim(listed, report, into);
  const { claim, isNew } = await findOrCreate(restorer, listed, draft, into, report).catch(undo);
  const refusal = await awaitBound(scope, claim, () => readRefusal(scope, claim));
  if (!refusal) return report;
  if (isNew) await kube.delete(claims, claim);
  return undo(refusal);
}
