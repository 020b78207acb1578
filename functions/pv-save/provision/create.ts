import { type Capabilities, isDeferred, type Parameters, type Volume } from '../../../lib/backends/backend.ts';
import { errorMessage, InputError } from '../../../lib/errors.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { readSecret } from '../../../lib/kube/secrets.ts';
import { inputBackoff } from '../../../lib/runtime/backoff.ts';
import { LeaseLostError } from '../../../lib/runtime/lease.ts';
import type { ObjectKey } from '../../../lib/runtime/request.ts';
import { done, failed, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import { annotationToAdmit } from '../../quota/api.ts';
import { ALPHA_SELECTED_NODE, SELECTED_NODE, selectedNodeOf } from '../names.ts';
import { InfeasibleError, stateAfterCreate } from '../request/options.ts';
import { type Classes, type PendingClaim, prepareOptions, readSource } from '../request/prepare.ts';
import { WrongNodeError } from '../request/read-topology.ts';
import { protectSource } from '../source-guard.ts';
import { classifyCreate, type StepThat } from './decide.ts';
import { save } from './save.ts';
import { type ClaimScope, fail, type ProvisionScope, proceed, readDriver, type StepResult } from './scope.ts';
import {
  type Creating,
  type Discarding,
  type NoVolume,
  pvMayBeCreatedUntil,
  type Saving,
  withoutVolume,
} from './state.ts';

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
 * Writes the volume's handle to the ledger. A worker that stalled may find the entry gone, and then writes a
 * `discarding` entry, which deletes the volume unless it has or had a PV. A `creating` entry would be wrong: its
 * repeated request would make the volume again, if other workers have deleted it.
 */
export async function recordAnswer({ lease, clock }: ProvisionScope, next: Saving | Discarding): Promise<void> {
  try {
    await lease.checkpoint(next);
  } catch (error) {
    const { driver, storageClassName, secret, corrections, superseded, absentAt, restored, handle } = next;
    const volume = { driver, storageClassName, secret, corrections, superseded, absentAt, restored, handle };
    // The other workers may have saved a PV for the volume, at any time until now.
    const doubt = { ...pvMayBeCreatedUntil(clock.now()), recreated: true };
    await lease.recreate({ ...volume, ...doubt, phase: 'discarding', why: 'its provisioning had already ended' });
    throw error;
  }
}

/**
 * The annotation whose write makes the quota webhook charge the claim for classes that are newer than it. Undefined if
 * the claim is the newer, since its own admission then charged for them.
 */
export const classesToAdmit = (
  { settings }: ClaimScope,
  claim: Claim,
  { storageClass, attributesClass }: Classes,
): Record<string, string> | undefined => annotationToAdmit(settings, claim, [storageClass, attributesClass]);

/** Throws unless the claim's budgets have room for its classes as they are now. */
async function admitClasses(scope: ClaimScope, claim: Claim, classes: Classes): Promise<void> {
  const admitted = await scope.kube
    .update(claims, claim, (live) => {
      const annotations = classesToAdmit(scope, live, classes);
      return annotations && { metadata: { annotations } };
    })
    .catch((cause: unknown) => {
      throw new InputError(`its class is newer than the claim, and has to fit its budgets: ${errorMessage(cause)}`, {
        cause,
      });
    });
  if (!admitted) throw new InputError('the claim is gone');
}

/** A claim's first CreateVolume: the request as the ledger holds it, and what the call needs besides. */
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
  { generation, corrections, absentAt }: Partial<NoVolume>,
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
async function makeFirstCall(scope: ProvisionScope, claim: Claim, first: FirstCall): Promise<StepResult> {
  const { state, capabilities, secrets } = first;
  const answer = await callCreateVolume(scope, state, secrets);
  if ('error' in answer) return afterFailure(scope, claim, state, answer.error);
  const next = stateAfterCreate(state, answer.volume, capabilities.topology);
  await recordAnswer(scope, next);
  // This is the first call, so no earlier save can exist, and the save needs no further reads.
  return next.phase === 'saving' ? save(scope, next) : proceed;
}

/** Makes a claim's first call, after writing it to the ledger unless it is `recorded` there already. */
export async function create(
  scope: ProvisionScope,
  { claim, pending, absentAt }: StepThat<'create'>,
  recorded?: FirstCall,
): Promise<StepResult> {
  if (recorded) return makeFirstCall(scope, claim, recorded);
  const before = scope.lease.state;
  let first: FirstCall;
  try {
    first = await prepareFirstCall(scope, claim, pending, { ...(before as Partial<NoVolume>), absentAt });
    await admitClasses(scope, claim, pending);
    await writeAhead(scope, first.state);
  } catch (error) {
    scope.lease.state = before?.phase === 'creating' ? before : withoutVolume(before);
    if (error instanceof LeaseLostError) throw error;
    if (error instanceof WrongNodeError) return reschedule(scope, claim, error);
    const { infeasibleRetry, backoff } = scope.driverSettings;
    const after = error instanceof InfeasibleError ? infeasibleRetry : inputBackoff(backoff);
    return fail(scope, couldNot(error), { after, cause: error });
  }
  await scope.recorder.normal('Provisioning', provisioningMessage(scope.claimKey));
  return makeFirstCall(scope, claim, first);
}
