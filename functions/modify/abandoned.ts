import { BackendError } from '../../lib/backends/backend.ts';
import { InputError } from '../../lib/errors.ts';
import { isTerminating, type PersistentVolume, type VolumeAttributesClass } from '../../lib/kube/objects.ts';
import { formatBytes } from '../../lib/kube/quantity.ts';
import { recorderFor } from '../../lib/kube/recorder.ts';
import { attributesClasses, claims, persistentVolumes } from '../../lib/kube/resources.ts';
import type { LeasedScope } from '../../lib/runtime/lease.ts';
import { done, type Result, requeueAfter } from '../../lib/runtime/result.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { parametersHash } from './modification.ts';
import { type ManagedVolume, managedVolumeOf } from './observe.ts';
import { notePartial } from './partial.ts';
import { partialParametersOf } from './partial-parameters.ts';
import { capacityOf } from './pre-resize.ts';
import { severityOf } from './severity.ts';
import type { LastModification, ResizeState } from './state.ts';
import { modificationPending } from './status.ts';
import { keysLeftBehind, withoutUndo } from './undo.ts';
import { type Change, prepareCall, updateVolume } from './volume.ts';

type Repeated = 'applied' | 'PV changed' | { refusal: string };

const LOOK_AGAIN = requeueAfter(0, 'the PersistentVolume changed hands during the call');

/** Throws while the call has to be repeated. */
async function repeat(scope: LeasedScope<ResizeState>, managed: ManagedVolume, change: Change): Promise<Repeated> {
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

/**
 * Undefined if someone has since given the PV another class, deleted the class, or replaced it with
 * other parameters.
 */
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

function warn(scope: Scope, pv: PersistentVolume, reason: string, message: string): Promise<void> {
  return recorderFor(scope, persistentVolumes, pv.metadata).warning(reason, message);
}

function warnOfPartialChange(scope: Scope, pv: PersistentVolume, { target }: LastModification): Promise<void> {
  const message = `The claim was deleted during a change to class "${target}": partial changes may remain`;
  return warn(scope, pv, 'VolumeModifyPartial', message);
}

/**
 * The PV has been freed, bound anew or restored, so the old claim's calls are not repeated. A new claim's status was
 * copied from the PV, and may not be true: marking it Pending has that claim's own class applied again.
 */
async function handOver(scope: LeasedScope<ResizeState>, pv: PersistentVolume): Promise<Result> {
  const { kube } = scope;
  const { modify, expand } = scope.lease.state ?? {};
  if (expand?.uncertain) {
    const message = `The claim was deleted during an expansion to ${formatBytes(BigInt(expand.target))}: the volume may be larger than its capacity says`;
    await warn(scope, pv, 'VolumeResizeFailed', message);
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
  if (result === 'PV changed') return LOOK_AGAIN;
  if (result === 'applied') return done;
  // A call that was cut short has left no note, and the PV's next claim has to be told.
  const unknown = Object.fromEntries(last.keys.map((key) => [key, '']));
  await notePartial(scope, managed.pv, { ...unknown, ...partialParametersOf(managed.pv), ...to?.parameters });
  await warnOfPartialChange(scope, managed.pv, last);
  return done;
}

/**
 * The claim is gone. A retained PV may be bound again, and its next claim's status is copied from it, so an uncertain
 * call is still repeated until the PV can be told the result. A volume that is to be deleted is left alone.
 */
export async function finishAbandoned(scope: LeasedScope<ResizeState>): Promise<Result> {
  const { volume = '', volumeUid, restored, modify, expand } = scope.lease.state ?? {};
  const pv = await scope.kube.get(persistentVolumes, { name: volume });
  const managed = pv && managedVolumeOf(scope, pv);
  if (!managed) return done;
  const replaced = volumeUid !== undefined && volumeUid !== pv.metadata.uid;
  // Repeating an older call could undo a later one, which a restored ledger has forgotten.
  if (replaced || restored || pv.spec.claimRef?.uid !== scope.request.uid) return handOver(scope, pv);
  if (pv.spec.persistentVolumeReclaimPolicy !== 'Retain' || isTerminating(pv)) return done;

  // A PV that already has the size was told the result, or has been grown further by hand.
  if (expand?.uncertain && capacityOf(pv) < BigInt(expand.target)) {
    const result = await repeat(scope, managed, { bytes: BigInt(expand.target) });
    if (result === 'PV changed') return LOOK_AGAIN;
    if (result !== 'applied') await warn(scope, pv, 'VolumeResizeFailed', result.refusal);
    scope.lease.state = { volume, volumeUid, modify };
  }
  return modify ? finishModification(scope, managed, modify) : done;
}
