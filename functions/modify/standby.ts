import type { PersistentVolume } from '../../lib/kube/objects.ts';
import { recorderFor } from '../../lib/kube/recorder.ts';
import { persistentVolumes } from '../../lib/kube/resources.ts';
import type { Entry } from '../../lib/ledger/entry.ts';
import type { Gate } from '../../lib/runtime/gate.ts';
import { removeIdleEntry } from '../../lib/runtime/lease.ts';
import { done, type Result } from '../../lib/runtime/result.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { isUncertain, type ResizeState } from './state.ts';

/**
 * csi-resizer continues an unfinished change from the claim's status. The ledger entry would then be out of date, so it
 * is removed. If the claim is gone, an Event on the PV records that the last call's result is unknown.
 */
export async function leaveToSidecars(
  scope: Scope,
  gate: Gate,
  { entry, pv, claimGone }: { entry: Entry<ResizeState> | undefined; pv: PersistentVolume; claimGone: boolean },
): Promise<Result> {
  // If Stowage's Leases have only lapsed, no sidecar has been the leader, so the entry is still true.
  if (gate.state === 'lapsed') return gate.standBy();
  if (claimGone && entry?.state && isUncertain(entry.state)) {
    const message =
      'The claim was deleted during a change whose result is not known, and Stowage no longer serves its driver';
    await recorderFor(scope, persistentVolumes, pv.metadata).warning('VolumeModifyPartial', message);
  }
  const removed = await removeIdleEntry(scope, entry);
  return removed === done ? gate.standBy() : removed;
}
