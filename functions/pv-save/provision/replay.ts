import type { Code } from '../../../lib/backends/backend.ts';
import { BackendError, type Capabilities, type Parameters } from '../../../lib/backends/backend.ts';
import { MINUTE } from '../../../lib/clock.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { readSecret } from '../../../lib/kube/secrets.ts';
import { type Backoff, backoffDelay, inputBackoff } from '../../../lib/runtime/backoff.ts';
import type { Result } from '../../../lib/runtime/result.ts';
import { done } from '../../../lib/runtime/result.ts';
import { readSecretIfPresent } from '../reclaim/deletion-secret.ts';
import { stateAfterCreate } from '../request/options.ts';
import { withoutVolume } from '../state.ts';
import { callCreateVolume, recordAnswer } from './create-call.ts';
import { classifyCreate } from './failure.ts';
import { fail, type ProvisionScope, proceed, readDriver, type StepResult } from './scope.ts';
import type { Creating, Discarding, Saving } from './state.ts';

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
  // A request that the driver can never serve was refused to the sidecar too. One refusal does not show that.
  const isNeverServed = error instanceof BackendError && NEVER_SERVED.includes(error.code) && !secretMissing;
  if (state.inherited && isNeverServed && failures >= REFUSALS_AS_PROOF) return done;
  // A request that may never succeed must not keep its source, and so the source's namespace, for ever.
  const refusedWithoutSecret = secretMissing && classifyCreate(error) !== 'uncertain';
  if (refusedWithoutSecret || backoffDelay(backoff, failures, 0) === HOUR)
    lease.state = { ...state, source: undefined };
  return fail(scope, reason, { after: backoffDelay(backoff, failures, scope.random()), cause: error });
}

/** With its source gone a replay can never succeed, but a worker may have learnt the handle before. */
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
  const doubt = state.answered && { quietAt: scope.clock.now() };
  await recordAnswer(scope, { ...next, ...doubt, recreated: true });
  return proceed;
}
