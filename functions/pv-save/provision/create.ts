import { whoServes } from '../../../lib/adoption/leadership.ts';
import { SIDECAR_SILENCE } from '../../../lib/adoption/sidecar-events.ts';
import type { Capabilities, Parameters } from '../../../lib/backends/backend.ts';
import { isDeferred } from '../../../lib/backends/backend.ts';
import { errorMessage, InputError } from '../../../lib/errors.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { readSecret } from '../../../lib/kube/secrets.ts';
import { inputBackoff } from '../../../lib/runtime/backoff.ts';
import type { ObjectKey } from '../../../lib/runtime/request.ts';
import { done, failed, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import { ALPHA_SELECTED_NODE, SELECTED_NODE, selectedNodeOf } from '../names.ts';
import { stateAfterCreate } from '../request/options.ts';
import type { PendingClaim } from '../request/pending-claim.ts';
import { prepareOptions, readSource } from '../request/prepare.ts';
import { WrongNodeError } from '../request/read-topology.ts';
import { protectSource } from '../source-guard.ts';
import { withoutVolume } from '../state.ts';
import { admitClasses } from './budget.ts';
import { callCreateVolume, recordAnswer } from './create-call.ts';
import { classifyCreate, InfeasibleError } from './failure.ts';
import { save } from './save.ts';
import type { ClaimScope } from './scope.ts';
import { fail, type ProvisionScope, proceed, readDriver, type StepResult } from './scope.ts';
import type { Creating, Holding } from './state.ts';

export interface FirstCall {
  state: Creating;
  capabilities: Capabilities;
  secrets: Parameters;
}

export const provisioningMessage = ({ namespace, name }: ObjectKey): string =>
  `External provisioner is provisioning volume for claim "${namespace}/${name}"`;

const couldNot = (error: unknown): string => `failed to provision volume: ${errorMessage(error)}`;

/** Hands the claim back to the scheduler. */
async function reschedule(scope: ProvisionScope, claim: Claim, error: unknown): Promise<Result> {
  await scope.recorder.warning('ProvisioningFailed', couldNot(error));
  await scope.kube.update(claims, claim, (current) =>
    selectedNodeOf(current) === selectedNodeOf(claim)
      ? { metadata: { annotations: { [SELECTED_NODE]: null, [ALPHA_SELECTED_NODE]: null } } }
      : undefined,
  );
  // The scheduler may pick the same node again at once, so an entry that stays has no backoff.
  return scope.lease.state ? failed(couldNot(error), { after: 0, cause: error }) : done;
}

async function afterFailure(scope: ProvisionScope, claim: Claim, state: Creating, error: unknown): Promise<Result> {
  const { request } = state;
  const failure = classifyCreate(error, { mayReschedule: Boolean(selectedNodeOf(claim) && request.topology) });
  // EC2 refuses a client token that it has seen with another zone, so another node needs the next generation too.
  const generation = (request.generation ?? 0) + Number(failure === 'needs-new-token' || failure === 'reschedule');
  if (failure !== 'uncertain') scope.lease.state = withoutVolume(state, generation);
  if (isDeferred(error)) return requeueAfter(error.retryAfter, error.details);
  if (failure === 'reschedule') return reschedule(scope, claim, error);
  const after = failure === 'infeasible' ? scope.driverSettings.infeasibleRetry : undefined;
  return fail(scope, couldNot(error), { after, cause: error });
}

/** Reads all that the first call needs. It changes nothing. */
export async function prepareFirstCall(
  scope: ClaimScope,
  claim: Claim,
  pending: PendingClaim,
  { generation, corrections, absentAt }: Partial<Holding>,
): Promise<FirstCall> {
  const driver = await readDriver(scope);
  const options = await prepareOptions(scope, claim, pending, driver, corrections);
  const { key: source, content } = (await readSource(scope.kube, claim, driver)) ?? {};
  const secrets = await readSecret(scope, driver.name, options.secret);
  const request = { ...options.request, source: content, generation };
  const { fingerprint } = pending;
  const state: Creating = { ...options, phase: 'creating', source, corrections, request, fingerprint, absentAt };
  return { state, capabilities: driver.capabilities, secrets };
}

/** The request is in the ledger, and its source is protected, when this returns. */
async function writeAhead(scope: ProvisionScope, state: Creating): Promise<void> {
  const { driver, storageClassName, secret, source, corrections, request } = state;
  if (source) {
    scope.source = source;
    const { generation } = request;
    await scope.lease.checkpoint({
      phase: 'holding',
      driver,
      storageClassName,
      secret,
      source,
      corrections,
      generation,
    });
    await protectSource(scope, source);
  }
  await scope.lease.checkpoint(state);
}

/** Makes the call whose request is in the ledger, and saves the volume's PV. */
export async function makeFirstCall(scope: ProvisionScope, claim: Claim, first: FirstCall): Promise<StepResult> {
  const { state, capabilities, secrets } = first;
  const answer = await callCreateVolume(scope, state, secrets);
  if ('error' in answer) return afterFailure(scope, claim, state, answer.error);
  const next = stateAfterCreate(state, answer.volume, capabilities.topology);
  await recordAnswer(scope, next);
  // The volume is new, so nothing else can have a PV for it, and the save needs no further reads.
  return next.phase === 'saving' ? save(scope, next) : proceed;
}

/** Makes the first call for a claim that was read live under the lease. */
export async function create(
  scope: ProvisionScope,
  claim: Claim,
  pending: PendingClaim,
  absentAt?: string,
): Promise<StepResult> {
  const before = scope.lease.state;
  let first: FirstCall;
  try {
    first = await prepareFirstCall(scope, claim, pending, { ...(before as Partial<Holding>), absentAt });
    await admitClasses(scope, claim, pending);
    await writeAhead(scope, first.state);
  } catch (error) {
    scope.lease.state = before?.phase === 'creating' ? before : withoutVolume(before);
    if (error instanceof WrongNodeError) return reschedule(scope, claim, error);
    const { infeasibleRetry, backoff } = scope.driverSettings;
    const after = error instanceof InfeasibleError ? infeasibleRetry : inputBackoff(backoff);
    return fail(scope, couldNot(error), { after, cause: error });
  }
  await scope.recorder.normal('Provisioning', provisioningMessage(scope.claimKey));
  return makeFirstCall(scope, claim, first);
}

/** Records, without a call, the request that a sidecar would have sent. If there can be none, neither was there a call. */
export async function inherit(
  scope: ProvisionScope,
  claim: Claim,
  pending: PendingClaim,
  absentAt?: string,
): Promise<Result> {
  const { lease, driverGate, clock } = scope;
  const known = { ...(lease.state as Partial<Holding>), absentAt };
  const first = await prepareFirstCall(scope, claim, pending, known).catch((error: unknown) => {
    if (!(error instanceof InputError || error instanceof WrongNodeError)) throw error;
  });
  if (!first && !lease.state) return driverGate.standBy();
  if (first && driverGate.state === 'adopting') {
    await lease.checkpoint({ ...first.state, inherited: true });
    await scope.recorder.once('Provisioning', provisioningMessage(scope.claimKey));
  } else if (first) {
    await lease.checkpoint({ ...first.state, inherited: true, leftToSidecarUntil: clock.now() + SIDECAR_SILENCE });
  }
  return requeueAfter(driverGate.retryAt - clock.now(), `its driver is served by ${whoServes(driverGate)}`);
}
