import { BackendError } from '../../lib/backends/backend.ts';
import { InputError } from '../../lib/errors.ts';
import { isTerminating, type PersistentVolume, type VolumeAttributesClass } from '../../lib/kube/objects.ts';
import { formatBytes } from '../../lib/kube/quantity.ts';
import { recorderFor } from '../../lib/kube/recorder.ts';
import { attributesClasses, claims, persistentVolumes } from '../../lib/kube/resources.ts';
import type { LeasedScope } from '../../lib/runtime/lease.ts';
import { done, type Result, requeueAfter } from '../../lib/runtime/result.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { severityOf } from './decide.ts';
import { capacityOf } from './expansion.ts';
import { parametersHash } from './modification.ts';
import { type ManagedVolume, managedVolumeOf } from './observe.ts';
import { partialParametersOf, recordPartialParameters } from './partial-parameters.ts';
import type { LastModification, ResizeState } from './state.ts';
import { modificationPending } from './status.ts';
import { keysLeftBehind, withoutUndo } from './undo.ts';
import { type Change, prepareCall, updateVolume } from './volume.ts';

type RepeatOutcome = 'applied' | 'PV changed' | { refusal: string };

const PV_REBOUND = requeueAfter(0, 'the PersistentVolume changed hands during the call');

/** Repeats an uncertain call. Throws if its result is still uncertain, so that the request is retried. */
async function repeat(scope: LeasedScope<ResizeState>, managed: ManagedVolume, change: Change): Promise<RepeatOutcome> {
  try {
    const send = await prepareCall(scope, managed, change);
    await scope.lease.checkpoint(scope.lease.state);
    return (await updateVolume(scope, managed, change, await send())) ? 'applied' : 'PV changed';
  } catch (error) {
    const final = error instanceof BackendError && severityOf('modify', error.code) !== 'non-final';
    if (final || error instanceof InputError) return { refusal: error.message };
    throw error;
  }
}

/** Undefined if the PV has since been given another class, or the class was deleted or has other parameters. */
async function classToRepeat(
  { kube }: Scope,
  pv: PersistentVolume,
  last: LastModification,
): Promise<VolumeAttributesClass | undefined> {
  const named = pv.spec.volumeAttributesClassName ?? '';
  if (last.from !== undefined && named !== last.from && named !== last.target) return undefined;
  const found = await kube.get(attributesClasses, { name: last.target });
  return found && (!last.parametersHash || last.parametersHash === parametersHash(found)) ? found : undefined;
}

export function warnOnPv(scope: Scope, pv: PersistentVolume, reason: string, message: string): Promise<void> {
  return recorderFor(scope, persistentVolumes, pv.metadata).warning(reason, message);
}

function warnOfPartialChange(scope: Scope, pv: PersistentVolume, { target }: LastModification): Promise<void> {
  const message = `The claim was deleted during a change to class "${target}": partial changes may remain`;
  return warnOnPv(scope, pv, 'VolumeModifyPartial', message);
}

/**
 * The PV has been unbound, bound to a new claim or restored, so the old claim's calls are not repeated. A new claim's
 * current class was copied from the PV and may be wrong. Marking it Pending has its class applied again.
 */
async function warnAndResetNewClaim(scope: LeasedScope<ResizeState>, pv: PersistentVolume): Promise<Result> {
  const { kube } = scope;
  const { modify, expand } = scope.lease.state ?? {};
  if (expand?.uncertain) {
    const message = `The claim was deleted during an expansion to ${formatBytes(BigInt(expand.target))}: the volume may be larger than its capacity says`;
    await warnOnPv(scope, pv, 'VolumeResizeFailed', message);
  }
  if (!modify?.uncertain && !modify?.partial) return done;
  await warnOfPartialChange(scope, pv, modify);
  const successor = pv.spec.claimRef?.uid && (await kube.get(claims, { name: '', ...pv.spec.claimRef }));
  if (!successor) return done;
  await scope.statusOf(claims, successor).update((live) => {
    scope.lease.assertHeld();
    return live.spec.volumeAttributesClassName && !live.status?.modifyVolumeStatus ? modificationPending() : undefined;
  });
  return done;
}

async function finishModification(
  scope: LeasedScope<ResizeState>,
  managed: ManagedVolume,
  last: LastModification,
): Promise<Result> {
  if (!last.uncertain && !last.partial) return done;
  const to = last.uncertain ? await classToRepeat(scope, managed.pv, last) : undefined;
  const result =
    to && (await repeat(scope, managed, { to, undo: withoutUndo(keysLeftBehind(managed.pv, last.keys, to)) }));
  if (result === 'PV changed') return PV_REBOUND;
  if (result === 'applied') return done;
  // A call that was interrupted has not been recorded on the PV, whose next claim must show what may have changed.
  const unknown = Object.fromEntries(last.keys.map((key) => [key, '']));
  const sent = { ...unknown, ...partialParametersOf(managed.pv), ...to?.parameters };
  await recordPartialParameters(scope, managed.pv, sent);
  await warnOfPartialChange(scope, managed.pv, last);
  return done;
}

/**
 * Finishes the work for a deleted claim. A PV under Retain may be bound again, and the next claim's status is copied
 * from it, so an uncertain call is repeated until its result can be written to the PV. A volume that is about to be
 * deleted is left alone.
 */
export async function finishAbandoned(scope: LeasedScope<ResizeState>): Promise<Result> {
  const { volume = '', volumeUid, restored, modify, expand } = scope.lease.state ?? {};
  const pv = await scope.kube.get(persistentVolumes, { name: volume });
  const managed = pv && managedVolumeOf(scope, pv);
  if (!managed) return done;
  const replaced = volumeUid !== undefined && volumeUid !== pv.metadata.uid;
  // Repeating an older call could undo a later one, which a restored ledger has forgotten.
  if (replaced || restored || pv.spec.claimRef?.uid !== scope.request.uid) return warnAndResetNewClaim(scope, pv);
  if (pv.spec.persistentVolumeReclaimPolicy !== 'Retain' || isTerminating(pv)) return done;

  // If the PV has the size already, the result has been written to it, or someone has expanded it further by hand.
  if (expand?.uncertain && capacityOf(pv) < BigInt(expand.target)) {
    const result = await repeat(scope, managed, { bytes: BigInt(expand.target) });
    if (result === 'PV changed') return PV_REBOUND;
    if (result !== 'applied') await warnOnPv(scope, pv, 'VolumeResizeFailed', result.refusal);
    scope.lease.state = { volume, volumeUid, modify };
  }
  return modify ? finishModification(scope, managed, modify) : done;
}
