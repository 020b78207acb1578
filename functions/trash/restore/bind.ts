import { isEnabled } from '../../../lib/config/schema.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { bindingTo, claimNameOf } from '../../../lib/hold/placeholder.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { isConflict, isRefusal } from '../../../lib/kube/errors.ts';
import {
  type Claim,
  type Draft,
  isTerminating,
  type Metadata,
  type PersistentVolume,
} from '../../../lib/kube/objects.ts';
import { recorderFor } from '../../../lib/kube/recorder.ts';
import { claims, namespaces, persistentVolumes, storageClasses } from '../../../lib/kube/resources.ts';
import type { BoundHold, HoldScope } from '../hold/observe.ts';
import { holdEndedAnnotations } from '../hold/release.ts';
import { GUARDED, RESTORED_FROM, RESTORING, TRASH_FINALIZER } from '../names.ts';
import { describeRefusal, namesNoClass, type RestoreSource, whyRefused } from './checks.ts';

export const RESTORE_REFUSED = 'RestoreRefused';

export const namesVolume = (claim: Claim, pv: Draft<PersistentVolume>): boolean =>
  claim.spec.volumeName === pv.metadata.name && !isTerminating(claim);

export async function readRestoreSource(kube: Kube, { pv, hold }: BoundHold, claim: Claim): Promise<RestoreSource> {
  const [namespace, storageClass] = await Promise.all([
    kube.getShared(namespaces, { name: claim.metadata.namespace ?? '' }),
    kube.getShared(storageClasses, { name: pv.spec.storageClassName ?? '' }),
  ]);
  return { pv, hold, namespaceUid: namespace?.metadata.uid, expandable: Boolean(storageClass?.allowVolumeExpansion) };
}

/**
 * The metadata that a claim must have before a held PV is bound to it. The finalizer keeps the claim from vanishing
 * while a worker binds the PV, which would release the volume. `GUARDED` keeps a user from stripping the finalizer
 * while the controller is down.
 */
export function restoreMetadata({ settings }: HoldScope, finalizers: string[] = []): Partial<Metadata> {
  const annotations = { [RESTORED_FROM]: '' };
  if (!isEnabled(settings, 'trash')) return { finalizers, annotations };
  return {
    finalizers: [...new Set([...finalizers, TRASH_FINALIZER])],
    annotations: { ...annotations, [GUARDED]: 'true' },
  };
}

/** The patch fails if the claim is being deleted. */
function prepare(scope: HoldScope, { pv }: BoundHold, claim: Claim): Promise<Claim> {
  // Filling in the class makes admission charge the class's quotas.
  const spec = namesNoClass(claim) ? { storageClassName: pv.spec.storageClassName ?? '' } : {};
  return scope.kube.patch(claims, claim, { metadata: restoreMetadata(scope, claim.metadata.finalizers), spec });
}

/** Whether the claim has been prepared for a held PV, but is not yet annotated as having it. */
export const isBeingRestored = ({ metadata }: Claim): boolean => metadata.annotations?.[RESTORED_FROM] === '';

export function markRestored(kube: Kube, claim: Claim): Promise<Claim | undefined> {
  const annotations = { [RESTORED_FROM]: claim.spec.volumeName, [RESTORING]: null };
  return kube.update(claims, claim, () => ({ metadata: { annotations } }));
}

/**
 * Binds the PV to a claim that was prepared after the hold was read. The PV's resourceVersion decides a race with its
 * expiry. The claim is written afterwards, since Kubernetes' binder looks at it only when it changes, or every 15 s.
 */
export async function bindToClaim(scope: HoldScope, { pv, placeholder, hold }: BoundHold, claim: Claim): Promise<void> {
  const { name } = pv.metadata;
  await scope.kube.patch(persistentVolumes, pv, bindingTo(claim.metadata, holdEndedAnnotations(placeholder)));
  await markRestored(scope.kube, claim);
  const message = `It gets the PV ${name}, which was that of ${claimNameOf(hold)}`;
  await recorderFor(scope, claims, claim.metadata).normal('RestoredFromTrash', message);
}

/** Restores the PV to a claim without the checks of `tryRestore`, as an administrator's command does. */
export async function prepareAndBind(scope: HoldScope, held: BoundHold, claim: Claim): Promise<void> {
  await bindToClaim(scope, held, await prepare(scope, held, claim));
}

/** Restores the PV to a claim that names it, or records an Event that says why not. Returns whether it did. */
export async function tryRestore(scope: HoldScope, held: BoundHold, claim: Claim): Promise<boolean> {
  const refuse = async (why: string): Promise<false> => {
    const recorder = recorderFor(scope, claims, claim.metadata);
    if (!isBeingRestored(claim)) await recorder.warning(RESTORE_REFUSED, describeRefusal(held, why), { single: true });
    return false;
  };
  if (isTerminating(held.pv))
    return refuse('is being deleted. Stowage writes it anew once its other finalizers are gone');
  const refusal = whyRefused(claim, await readRestoreSource(scope.kube, held, claim));
  if (refusal) return refuse(refusal);
  const prepared = await prepare(scope, held, claim).catch((error: unknown) => {
    if (!isRefusal(error) || isConflict(error)) throw error;
    return refuse(`the claim could not be given its class: ${errorMessage(error)}`);
  });
  if (prepared) await bindToClaim(scope, held, prepared);
  return Boolean(prepared);
}
