import { errorMessage } from '../../../lib/errors.ts';
import { done, failed, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import { deleteWith } from '../missing-secret.ts';
import { isVolumeMissing } from '../missing-volume.ts';
import { readSecretIfPresent } from '../reclaim/deletion-secret.ts';
import { isRemembered, rememberRemoved } from '../records/remember.ts';
import { withoutVolume } from '../state.ts';
import { fail, type ProvisionScope, proceed, readDriver, type StepResult } from './scope.ts';
import type { Discarding, Saving } from './state.ts';

/** Deletes a volume that will get no PV. The claim, if it is still there, then starts afresh. */
export async function deleteVolume(scope: ProvisionScope, state: Discarding): Promise<Result> {
  const { lease, driverSettings: settings } = scope;
  lease.state = state;
  // After a restore of etcd, the driver answers a claim that is Pending again with the volume that it has since filled.
  if (await isRemembered(scope, state.driver, state.handle)) return forgetVolume(scope, state);
  try {
    const [backend, secrets] = await Promise.all([
      scope.backend(state.driver),
      readSecretIfPresent(scope, state.driver, state.secret),
      readDriver(scope),
    ]);
    await deleteWith(backend, state.handle, {
      secret: state.secret,
      secrets,
      deadline: lease.deadline(),
      landmarks: async () => (await import('../landmarks.ts')).readLandmarks(scope.kube),
    });
  } catch (error) {
    const reason = `failed to delete the volume ${state.handle}, which has no PV: ${errorMessage(error)}`;
    await scope.recorder.warning('ProvisioningCleanupFailed', reason);
    return failed(reason, { cause: error });
  }
  const claim = `${scope.claimKey.namespace}/${scope.claimKey.name}`;
  scope.log.info({ handle: state.handle, claim, reason: state.why }, 'volume deleted');
  if (state.superseded) {
    await scope.recorder.normal('ProvisioningSuperseded', `Deleted the volume ${state.handle} of a superseded request`);
    return done;
  }
  lease.state = withoutVolume(state);
  const pause = settings.save.policy === 'bounded' ? settings.save.interval : undefined;
  return fail(scope, `${state.why}. The volume was deleted`, { after: pause });
}

/** The claim's namespace may be gone, and the Event with it, so the log has the message too. */
async function announceKept(scope: ProvisionScope, message: string): Promise<void> {
  scope.log.warn(message);
  await scope.recorder.warning('VolumeKept', message, { single: true });
}

export async function forgetVolume(scope: ProvisionScope, state: Saving | Discarding): Promise<Result> {
  const { handle, driver } = state;
  if (state.phase === 'saving') await rememberRemoved(scope, state);
  await announceKept(
    scope,
    `The PV of the volume ${handle} of ${driver} was removed, so Stowage leaves the volume alone`,
  );
  return done;
}

/** Keeps a volume that a user may want. Once the driver no longer has it, and no save can land, there is nothing to keep. */
export async function awaitOperator(scope: ProvisionScope, state: Saving | Discarding): Promise<StepResult> {
  const { driver, handle, secret, quietAt } = state;
  if (quietAt <= scope.clock.now() && (await isVolumeMissing(scope, { driver, handle, secret }))) {
    scope.log.info({ driver, handle }, 'the volume in doubt no longer exists');
    scope.lease.state = withoutVolume(state);
    return proceed;
  }
  const doubt = state.restored
    ? 'its ledger entry is from before a restore, so a user may have kept or deleted it since'
    : 'Stowage cannot tell whether a user removed one to keep the data';
  const message =
    `The volume ${handle} of ${driver} has no PV, and ${doubt}. ` +
    'The volume stays. Make a PV for it, or delete it and run `stowage settle`';
  scope.lease.state = { ...state, kept: true };
  await announceKept(scope, message);
  return requeueAfter(scope.driverSettings.backoff, message);
}
