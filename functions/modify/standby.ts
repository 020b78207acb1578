import type { PersistentVolume } from '../../lib/kube/objects.ts';
import { recorderFor } from '../../lib/kube/recorder.ts';
import { persistentVolumes } from '../../lib/kube/resources.ts';
import type { Entry } from '../../lib/ledger/entry.ts';
import type { Gate } from '../../lib/runtime/gate.ts';
import { removeIdleEntry } from '../../lib/runtime/lease.ts';
import type { Result } from '../../lib/runtime/result.ts';
import { done } from '../../lib/runtime/result.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import type { ResizeState } from './state.ts';

export const isUncertain = ({ modify, expand }: ResizeState): boolean =>
  Boolean(modify?.uncertain || expand?.uncertain);

interface Left {
  entry: Entry<ResizeState> | undefined;
  pv: PersistentVolume;
  claimGone: boolean;
}

/**
 * A claim's status shows a change that has not ended, and csi-resizer goes on from there. What the entry knows of the last
 * call is then no longer true, so it goes. With the claim gone, only an Event on the PV can keep the doubt.
 */
export async function leaveToSidecars(scope: Scope, gate: Gate, { entry, pv, claimGone }: Left): Promise<Result> {
  // No sidecar has led while the Leases have only lapsed, so the entry still holds.
  if (gate.state === 'lapsed') return gate.standBy();
  if (claimGone && entry?.state && isUncertain(entry.state)) {
    const message =
      'The claim was deleted during a change whose result is not known, and Stowage no longer serves its driver';
    await recorderFor(scope, persistentVolumes, pv.metadata).warning('VolumeModifyPartial', message);
  }
  const removed = await removeIdleEntry(scope, entry);
  return removed === done ? gate.standBy() : removed;
}
