import { CLOCK_SKEW, whoServes } from '../../../lib/adoption/leadership.ts';
import {
  isSidecarEvent,
  SIDECAR_SILENCE,
  type SidecarWork,
  sidecarWorkOf,
} from '../../../lib/adoption/sidecar-events.ts';
import { InputError } from '../../../lib/errors.ts';
import { claimUidWriters } from '../../../lib/hold/twins.ts';
import type { Claim, KubeEvent, PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims } from '../../../lib/kube/resources.ts';
import type { Gate } from '../../../lib/runtime/gate.ts';
import { type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import type { PendingClaim } from '../request/prepare.ts';
import { WrongNodeError } from '../request/read-topology.ts';
import { prepareFirstCall, provisioningMessage } from './create.ts';
import { finish, isUnbound, type Observed, type Step, type StepThat } from './decide.ts';
import { listClaimEvents, type ProvisionScope } from './scope.ts';
import { type Creating, type NoVolume, type ProvisionState, withoutVolume } from './state.ts';

// A csi-provisioner may lead before Stowage or after it, and keeps its calls in memory only. This file is all that
// pv-save does about that: it reads what a sidecar did from the claim's Events, holds back the steps that could overlap
// with a sidecar's, and records a sidecar's requests, so that their volumes do not leak.

export type { SidecarWork };

/** What the claim's Events prove: that a sidecar saved a PV for it, or that none worked on it. */
type SidecarTrace = 'saved' | 'left-alone' | 'unknown';

const readEvents = (scope: ProvisionScope): Promise<readonly KubeEvent[]> => listClaimEvents(scope).catch(() => []);

/**
 * The API server forgets a PV's history within minutes, but keeps Events for an hour. A sidecar records one before its
 * call and one after its save. Stowage's own Event is older, so while that is still there, the sidecar's would be too.
 */
export async function readSidecarTrace(scope: ProvisionScope): Promise<SidecarTrace> {
  const all = await readEvents(scope);
  if (sidecarWorkOf(all, scope.clock.now()) === 'saved') return 'saved';
  const provisioning = all.filter(({ reason }) => reason === 'Provisioning' || reason === 'ProvisioningSucceeded');
  return provisioning.length > 0 && !provisioning.some(isSidecarEvent) ? 'left-alone' : 'unknown';
}

export async function readSidecarWork(scope: ProvisionScope): Promise<SidecarWork> {
  return sidecarWorkOf(await readEvents(scope), scope.clock.now());
}

/** A sidecar saves a PV only for a claim that is unbound. So while that PV lasts, the claim has had no other volume. */
export const isSidecarsPvFor = (pv: PersistentVolume | undefined, claimUid: string): boolean =>
  pv?.spec.claimRef?.uid === claimUid && claimUidWriters(pv).some((manager) => manager.includes('provisioner'));

/**
 * Whether a sidecar that took up Stowage's request may have made a second volume. The EBS CSI driver leaves the
 * encryption parameters out of a clone. To EC2 that is a different request, so the driver takes a new client token.
 */
export function sidecarMayDiffer(
  { sidecarsLed, driverSettings }: ProvisionScope,
  { inherited, request }: Creating,
): boolean {
  const encrypts = Object.keys(request.parameters ?? {}).some((key) => /^(encrypted|kmskeyid)$/i.test(key));
  return sidecarsLed && driverSettings.native && !inherited && encrypts && 'volume' in (request.source ?? {});
}

/**
 * Whether a claim that a sidecar may have worked on is now gone or bound. Call this before the PVs are read: a claim
 * never becomes unbound again, so those reads then show any PV that the sidecar saved for it.
 */
export async function isAbandonedBesideSidecars(scope: ProvisionScope): Promise<boolean> {
  const { state } = scope.lease;
  const involved = scope.driverGate.sidecarsLead || (state?.phase === 'creating' && state.leftToSidecarUntil);
  const mayCall = state?.phase === 'creating' || state?.phase === 'discarding';
  return Boolean(involved) && mayCall && !isUnbound(await scope.kube.get(claims, scope.claimKey));
}

const describeWait = (gate: Gate): string => `its driver is served by ${whoServes(gate)}`;

/** Whether a sidecar may have led at some time after `time`. */
export function sidecarsLedSince({ state, since }: Gate, time: number): boolean {
  const ours = state === 'serving' || state === 'releasing' || state === 'lapsed';
  return !ours || (since !== undefined && time <= since + CLOCK_SKEW);
}

/** A sidecar keeps a create in memory only. So whenever one may be asked for a volume, Stowage records the request. */
export const recordsForSidecars = (gate: Gate): boolean =>
  !gate.isLeader && gate.state !== 'lapsed' && gate.state !== 'another-deployment';

/**
 * The state to store while the entry waits. `absentAt` moves forward, since the API server forgets old history. A
 * sidecar is given more time for as long as the claim still waits.
 */
function waitingState({ state, history, resourceVersion, sidecarWork, now }: Observed): ProvisionState | undefined {
  if (state?.phase !== 'creating') return state;
  return {
    ...state,
    absentAt: (history !== 'unknown' && resourceVersion) || state.absentAt,
    leftToSidecarUntil: state.leftToSidecarUntil && !sidecarWork ? now + SIDECAR_SILENCE : state.leftToSidecarUntil,
  };
}

function standBy(observed: Observed, gate: Gate, state = waitingState(observed)): Step {
  return {
    do: 'stand-by',
    reason: describeWait(gate),
    state,
    until: gate.retryAt,
  };
}

/** No claim will have the volume, and no sidecar is working on it, so Stowage's calls cannot overlap a sidecar's. */
const isOrphaned = ({ sidecarWork }: Observed, gate: Gate): boolean =>
  gate.sidecarsLead && sidecarWork !== undefined && sidecarWork !== 'under-way';

function insteadOfCreating(step: StepThat<'create' | 'report-name-taken'>, observed: Observed, gate: Gate): Step {
  const { state } = observed;
  const remembers = state?.phase === 'creating' || withoutVolume(state) !== undefined;
  const isNew = gate.state === 'adopting' ? state?.phase !== 'creating' : !remembers;
  if (step.do === 'create' && isNew && recordsForSidecars(gate)) return { ...step, do: 'inherit' };
  return remembers || gate.willLead ? standBy(observed, gate) : finish;
}

/** After a change of class or node, a sidecar sends a new request under the same volume name. The record follows it. */
function insteadOfSuperseding(state: Creating, observed: Observed, gate: Gate): Step {
  const { claim, pending } = observed;
  const follows = state.leftToSidecarUntil && !state.superseded && claim && pending?.driver === state.driver;
  return follows && recordsForSidecars(gate)
    ? { do: 'inherit', claim, pending, absentAt: state.absentAt }
    : standBy(observed, gate);
}

function allowedReplay(step: StepThat<'replay'>, observed: Observed, gate: Gate): Step {
  const { leftToSidecarUntil, ...state } = step.state;
  if (leftToSidecarUntil && observed.sidecarWork === 'refused') return finish;
  if (gate.mayCall) return { ...step, state };
  if (!isOrphaned(observed, gate) || observed.now < (leftToSidecarUntil ?? 0)) return standBy(observed, gate);
  return leftToSidecarUntil && observed.sidecarWork === 'not-begun' ? finish : { ...step, state };
}

/**
 * Whether a repeated CreateVolume may have made the volume again just after a sidecar deleted it. The entry then waits
 * for the Released PV to go, and saves a new one.
 */
function racedWithDeletion({ state }: StepThat<'confirm-saved'>, { pvWithSameName }: Observed): boolean {
  const due =
    pvWithSameName?.status?.phase === 'Released' && pvWithSameName.spec.persistentVolumeReclaimPolicy === 'Delete';
  return due && state.recreated === true && state.tries === 0;
}

/**
 * Returns `step` if Stowage's leadership of the driver allows it, and otherwise what to do instead. Saving a PV needs
 * no leadership: it calls no driver, and a sidecar would save the same PV under the same name.
 */
export function allowedStep(step: Step, observed: Observed, gate: Gate): Step {
  if (step.do === 'replay') return allowedReplay(step, observed, gate);
  if (gate.isLeader) return step;
  switch (step.do) {
    case 'create':
    case 'report-name-taken':
      return insteadOfCreating(step, observed, gate);
    case 'supersede':
      return insteadOfSuperseding(step.state, observed, gate);
    case 'confirm-saved':
      return racedWithDeletion(step, observed) ? standBy(observed, gate) : step;
    case 'delete-volume':
      return gate.mayCall || isOrphaned(observed, gate) ? step : standBy(observed, gate, step.state);
    default:
      return step;
  }
}

/**
 * Records the request that a sidecar would have sent, and makes no call. If the claim is invalid, the sidecar sent
 * none.
 */
export async function inherit(
  scope: ProvisionScope,
  claim: Claim,
  pending: PendingClaim,
  absentAt?: string,
): Promise<Result> {
  const { lease, driverGate, clock } = scope;
  const known = { ...(lease.state as Partial<NoVolume>), absentAt };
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
  return requeueAfter(driverGate.retryAt - clock.now(), describeWait(driverGate));
}
