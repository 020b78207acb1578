import { BackendError, type Capabilities, type Code, type Parameters } from '../../../lib/backends/backend.ts';
import { MINUTE } from '../../../lib/clock.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { readSecret } from '../../../lib/kube/secrets.ts';
import { type Backoff, backoffDelay, inputBackoff } from '../../../lib/runtime/backoff.ts';
import { done, failed, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import { isRemembered, rememberRemoved } from '../records/store.ts';
import { stateAfterCreate } from '../request/options.ts';
import { deleteWith, isVolumeMissing, readLocationHints, readSecretIfPresent } from '../volume-calls.ts';
import { callCreateVolume, recordAnswer } from './create.ts';
import { classifyCreate } from './decide.ts';
import { fail, type ProvisionScope, proceed, readDriver, type StepResult } from './scope.ts';
import {
  type Creating,
  type Discarding,
  pvMayBeCreatedUntil,
  type Saving,
  supersededKey,
  withoutVolume,
} from './state.ts';

// The steps that follow a CreateVolume or a save of a PV that went wrong.

const HOUR = 60 * MINUTE;
const NEVER_SERVED: Code[] = ['InvalidArgument', 'OutOfRange'];
const REFUSALS_AS_PROOF = 3;

interface Replay {
  state: Creating;
  /** A claim waits for the volume. Any other request is repeated only to learn the volume's handle. */
  wanted: boolean;
  secretMissing: boolean;
}

const unwantedBackoff = ({ start }: Backoff): Backoff => ({ start, max: HOUR });

function describeFailure({ state, secretMissing }: Replay, error: unknown): string {
  const what = state.superseded
    ? `the superseded request for the volume ${state.request.name} has no answer yet`
    : 'failed to provision volume';
  const note = secretMissing ? ` (Secret ${state.secret?.namespace}/${state.secret?.name} cannot be read)` : '';
  return `${what}: ${errorMessage(error)}${note}`;
}

function afterFailure(scope: ProvisionScope, replay: Replay, error: unknown): Promise<Result> | Result {
  const { state, wanted, secretMissing } = replay;
  const { lease, driverSettings: settings } = scope;
  const reason = describeFailure(replay, error);
  if (classifyCreate(error, { inDoubt: true }) === 'needs-new-token') {
    lease.state = withoutVolume(state, (state.request.generation ?? 0) + 1);
    return state.superseded ? done : fail(scope, reason, { cause: error });
  }
  if (wanted) return fail(scope, reason, { cause: error });

  const backoff = unwantedBackoff(settings.backoff);
  const failures = lease.countFailure();
  // If the driver can never serve a request, it refused the sidecar too, and made no volume. One refusal may be a
  // fluke.
  const isNeverServed = error instanceof BackendError && NEVER_SERVED.includes(error.code) && !secretMissing;
  if (state.inherited && isNeverServed && failures >= REFUSALS_AS_PROOF) return done;
  // A request that may never succeed must not keep its source, and so the source's namespace, for ever.
  const refusedWithoutSecret = secretMissing && classifyCreate(error) !== 'uncertain';
  if (refusedWithoutSecret || backoffDelay(backoff, failures, 0) === HOUR)
    lease.state = { ...state, source: undefined };
  return fail(scope, reason, { after: backoffDelay(backoff, failures, scope.random()), cause: error });
}

/** Once its source is gone a request can never succeed again, but the entry may hold an earlier answer to it. */
function earlierAnswer({ state, wanted }: Replay, error: unknown): Saving | Discarding | undefined {
  return !wanted && error instanceof BackendError && error.code === 'NotFound' ? state.answered : undefined;
}

/** Repeats a call whose result is unknown, exactly as it was made. */
export async function replay(scope: ProvisionScope, state: Creating, wanted: boolean): Promise<StepResult> {
  const { lease } = scope;
  lease.state = state;
  let capabilities: Capabilities;
  let secrets: Parameters | undefined;
  try {
    // Without its Secret a driver might make a different volume, which matters only while a claim waits for it.
    const reading = (wanted ? readSecret : readSecretIfPresent)(scope, state.driver, state.secret);
    [{ capabilities }, secrets] = await Promise.all([readDriver(scope), reading]);
  } catch (error) {
    const reason = describeFailure({ state, wanted, secretMissing: false }, error);
    return fail(scope, reason, { after: inputBackoff(scope.driverSettings.backoff), cause: error });
  }

  const call = { state, wanted, secretMissing: !secrets };
  const answer = await callCreateVolume(scope, state, secrets ?? {});
  const next =
    'volume' in answer
      ? stateAfterCreate(state, answer.volume, capabilities.topology)
      : earlierAnswer(call, answer.error);
  if (!next) return afterFailure(scope, call, 'error' in answer && answer.error);
  // The workers that ended this entry once before may have saved a PV for the volume.
  const doubt = state.answered && pvMayBeCreatedUntil(scope.clock.now());
  await recordAnswer(scope, { ...next, ...doubt, recreated: true });
  return proceed;
}

/**
 * Moves an uncertain request to a ledger entry of its own, where it is repeated until its volume can be deleted.
 * The claim's next request has another volume name, so the two can never be answered with the same volume.
 */
export async function supersede(scope: ProvisionScope, creating: Creating): Promise<Result> {
  const { lease } = scope;
  const state: Creating = { ...creating, superseded: true, answered: undefined };
  // `superseded` is stored first: after a crash, the claim's entry must not save a volume that the new entry deletes.
  await lease.checkpoint(state);
  const object = supersededKey(scope.claimKey, state);
  const entry = {
    controller: scope.controller.name,
    object,
    createdAt: scope.clock.now(),
    restoreId: scope.restoreId,
    fingerprint: '',
    attempts: 0,
  };
  await scope.entries.replace(scope.controller, undefined, { ...entry, revision: scope.newId(), state });
  const { driver, storageClassName, corrections = 0 } = state;
  await lease.checkpoint({ phase: 'holding', driver, storageClassName, corrections: corrections + 1 });

  const message =
    `The class or the node has changed, so a new request replaces the one for the volume ${state.request.name}. ` +
    'If the old request made a volume, that volume will be deleted';
  await Promise.all([scope.recorder.normal('ProvisioningSuperseded', message), scope.enqueue([object])]);
  return requeueAfter(0, 'its request was superseded');
}

/** Deletes a volume that will get no PV. The claim, if it is still there, then starts afresh. */
export async function deleteVolume(scope: ProvisionScope, state: Discarding): Promise<Result> {
  const { lease, driverSettings: settings } = scope;
  lease.state = state;
  // A restore of etcd can make a bound claim Pending again. The driver then answers with its old volume, which holds
  // data.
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
      locationHints: () => readLocationHints(scope.kube),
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

/**
 * Keeps a volume that a user may want. Once the driver no longer has it, and no save can land, there is nothing to
 * keep.
 */
export async function awaitOperator(scope: ProvisionScope, state: Saving | Discarding): Promise<StepResult> {
  const { driver, handle, secret, lastCreateMayApplyUntil } = state;
  if (lastCreateMayApplyUntil <= scope.clock.now() && (await isVolumeMissing(scope, { driver, handle, secret }))) {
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
