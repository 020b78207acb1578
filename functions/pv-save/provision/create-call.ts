import type { Parameters, Volume } from '../../../lib/backends/backend.ts';
import type { ProvisionScope } from './scope.ts';
import type { Creating, Discarding, Saving } from './state.ts';

/** Sends the recorded request to the driver. */
export async function callCreateVolume(
  scope: ProvisionScope,
  { request, secret }: Creating,
  secrets: Parameters,
): Promise<{ volume: Volume } | { error: unknown }> {
  try {
    const backend = await scope.backend(scope.driverName);
    const call = {
      secrets,
      hasSecret: Boolean(secret),
      deadline: scope.lease.deadline(),
      clusterUid: scope.clusterUid,
    };
    const volume = await backend.create(request, call);
    if (volume.warning) {
      scope.log.warn(volume.warning);
      await scope.recorder.warning('ProvisioningIncomplete', volume.warning);
    }
    return { volume };
  } catch (error) {
    return { error };
  }
}

/**
 * Moves the ledger on from `creating`, now that the volume's handle is known. A worker that stalled may find the entry
 * gone. It then leaves one that deletes the volume, unless that has or had a PV. Repeating the request instead would
 * make the volume again, if the other workers have deleted it.
 */
export async function recordAnswer({ lease, clock }: ProvisionScope, next: Saving | Discarding): Promise<void> {
  try {
    await lease.checkpoint(next);
  } catch (error) {
    const { driver, storageClassName, secret, corrections, superseded, absentAt, restored, handle } = next;
    const volume = { driver, storageClassName, secret, corrections, superseded, absentAt, restored, handle };
    // The other workers may have saved a PV for the volume, at any time until now.
    const doubt = { quietAt: clock.now(), recreated: true };
    await lease.restore({ ...volume, ...doubt, phase: 'discarding', why: 'its provisioning had already ended' });
    throw error;
  }
}
