import { isDeepStrictEqual } from 'node:util';
import { BackendError, type Code } from '../../../lib/backends/backend.ts';
import { requestedProvisioner } from '../../../lib/kube/claims.ts';
import { type Claim, isTerminating, type PersistentVolume } from '../../../lib/kube/objects.ts';
import type { PendingClaim } from '../request/prepare.ts';
import type { SidecarWork } from './sidecar.ts';
import {
  type Creating,
  type Discarding,
  NO_PV_CREATED,
  type NoVolume,
  type ProvisionOptions,
  type ProvisionState,
  type Saved,
  type Saving,
} from './state.ts';

/**
 * For a volume that has no PV now: what the API server's watch history says of an earlier one. `reclaimed`: the PV was
 * deleted when it was Released under the policy Delete. `removed`: it was deleted in another state.
 */
export type History = 'never-existed' | 'removed' | 'reclaimed' | 'unknown';

/** What was read about a claim and its volume. Each phase has only the fields that its decision needs. */
export interface Observed {
  now: number;
  state: ProvisionState | undefined;
  /** Undefined once the claim is gone, and for a superseded request. */
  claim?: Claim;
  pending?: PendingClaim;
  /** The PV that has the name which the claim's PV is to have. */
  pvWithSameName?: PersistentVolume;
  /** Some PV, of any name, has the volume's handle. */
  hasPv?: boolean;
  history?: History;
  /** A resourceVersion from before the PVs were read. */
  resourceVersion?: string;
  /** The request that the claim would lead to now, if its classes or its node have changed. */
  corrected?: ProvisionOptions;
  /** A sidecar could not have repeated Stowage's call, so a PV that it has saved may be for a second volume. */
  sidecarDiffers?: boolean;
  /** A worker died while it moved a superseded request out of the claim's own entry. */
  superseding?: boolean;
  /** How far a sidecar got with the claim. Set only if the claim was gone or bound before the PVs were read. */
  sidecarWork?: SidecarWork;
}

export type Step =
  /** Nothing is left to do: the entry goes. */
  | { do: 'finish' }
  | { do: 'wait'; reason: string; until?: number }
  | { do: 'report-name-taken'; name: string }
  | { do: 'create'; claim: Claim; pending: PendingClaim; absentAt?: string }
  /** Records the call that a sidecar may be making, so that its volume is not lost if the claim goes first. */
  | { do: 'inherit'; claim: Claim; pending: PendingClaim; absentAt?: string }
  /** Stowage may not call the driver at present. */
  | { do: 'stand-by'; reason: string; state: ProvisionState | undefined; until: number }
  | { do: 'replay'; state: Creating; wanted: boolean }
  /** Moves the request to an entry of its own, which leaves the claim free to make another. */
  | { do: 'supersede'; state: Creating }
  /**
   * Returns to `creating`: the volume may be gone, or may not be the one that has a PV, and only the driver can tell.
   */
  | { do: 'ask-again'; state: Creating }
  | { do: 'save'; state: Saving }
  | { do: 'confirm-saved'; state: Saving }
  | { do: 'give-up'; state: Saving; why: string }
  | { do: 'delete-volume'; state: Discarding }
  /** A user removed the volume's PV: the entry goes, and the volume stays. */
  | { do: 'forget-volume'; state: Saving | Discarding }
  /** A user may have removed the volume's PV: the entry and the volume both stay. */
  | { do: 'await-operator'; state: Saving | Discarding };

export type StepThat<Do> = Extract<Step, { do: Do }>;

export const finish: Step = { do: 'finish' };

const awaitLateSave = (until: number): Step => ({
  do: 'wait',
  reason: 'an earlier save of its PV may still land',
  until,
});

/** A claim that was never bound has given no pod its volume, so that volume holds nobody's data. */
export const isUnbound = (claim: Claim | undefined): claim is Claim => Boolean(claim && !claim.spec.volumeName);

export const wantsVolume = (claim: Claim | undefined): boolean => isUnbound(claim) && !isTerminating(claim);

/** Whether Kubernetes will bind `pv` to `claim`. */
export function isReservedFor({ spec: { claimRef } }: PersistentVolume, { metadata }: Claim): boolean {
  if (claimRef?.uid) return claimRef.uid === metadata.uid;
  return claimRef?.namespace === metadata.namespace && claimRef?.name === metadata.name;
}

function beforeAnyCall(
  state: NoVolume | undefined,
  { claim, pending, pvWithSameName, resourceVersion }: Observed,
): Step {
  if (!isUnbound(claim) || (pvWithSameName && isReservedFor(pvWithSameName, claim))) return finish;
  if (!pending) {
    const remembers = state?.generation || state?.corrections;
    return remembers ? { do: 'wait', reason: 'the claim asks for no volume at present' } : finish;
  }
  if (pvWithSameName) return { do: 'report-name-taken', name: pvWithSameName.metadata.name };
  return { do: 'create', claim, pending, absentAt: resourceVersion };
}

/** The ledger's JSON drops undefined fields, so both sides are compared as JSON. */
function asksTheSame(a: ProvisionOptions, b: ProvisionOptions): boolean {
  const call = ({
    driver,
    secret,
    request: { parameters, mutableParameters, usages, topology },
  }: ProvisionOptions): unknown =>
    JSON.parse(JSON.stringify({ driver, secret, parameters, mutableParameters, usages, topology }));
  return isDeepStrictEqual(call(a), call(b));
}

/** If the sidecar's volume may be another than this request's, the latter is searched for, so that it does not leak. */
function afterSidecar(state: Creating, { sidecarDiffers, now }: Observed): Step {
  if (!sidecarDiffers) return finish;
  return { do: 'ask-again', state: { ...state, request: { ...state.request, findOnlyFrom: now } } };
}

function whileCreating(state: Creating, observed: Observed): Step {
  const { claim, pending, corrected, superseding, hasPv, history } = observed;
  if (superseding) return { do: 'supersede', state };
  // A sidecar has saved a PV for this request. From then on the PV's reclaim policy decides about the volume.
  if (hasPv || history === 'removed' || history === 'reclaimed') return afterSidecar(state, observed);
  const wanted = wantsVolume(claim);
  const otherDriver = claim && (requestedProvisioner(claim) ?? state.driver) !== state.driver;
  if (wanted && (otherDriver || (corrected && !asksTheSame(state, corrected))))
    return { do: 'supersede', state: { ...state, restored: undefined } };
  const until = state.request.findOnlyFrom ?? 0;
  if (until > observed.now) return { do: 'wait', reason: 'the volume of an earlier request may yet show', until };
  if (state.inherited && claim && wanted && pending) return { do: 'create', claim, pending, absentAt: state.absentAt };
  const current = corrected ? { ...state, pv: corrected.pv, fingerprint: pending?.fingerprint } : state;
  return { do: 'replay', state: wanted ? { ...current, restored: undefined } : current, wanted };
}

/** Returns the step that respects a PV which a user has, or may have, removed. Undefined if there was no such PV. */
function afterRemoval(state: Saving | Discarding, { history, claim }: Observed): Step | undefined {
  if (history === 'removed' || (history === 'reclaimed' && !state.recreated)) return { do: 'forget-volume', state };
  // A claim that was never bound shows that nobody has had the volume, whatever the ledger has forgotten.
  if (state.restored && !isUnbound(claim)) return { do: 'await-operator', state };
  const namedByClaim = state.phase === 'saving' && claim?.spec.volumeName === state.pv.metadata.name;
  return history === 'unknown' && (state.mayHaveHadPv || namedByClaim) ? { do: 'await-operator', state } : undefined;
}

/**
 * Returns `state` once it is known that no user has had a PV for the volume. Only saves that can still land stay in
 * doubt.
 */
function withDoubtCleared<State extends Saving | Discarding>(state: State, { now, resourceVersion }: Observed): State {
  const pvCreates = state.lastCreateMayApplyUntil > now ? {} : NO_PV_CREATED;
  return { ...state, ...pvCreates, absentAt: resourceVersion ?? state.absentAt, kept: undefined, restored: undefined };
}

/** The ledger was restored, and Stowage may have deleted the volume after the backup. Only the driver can tell. */
function askAgain(state: Saving, request: Creating['request']): Step {
  if (state.mayHaveHadPv) return awaitLateSave(state.lastCreateMayApplyUntil);
  const { driver, storageClassName, secret, corrections, fingerprint, absentAt, pv } = state;
  const options = { driver, storageClassName, secret, corrections, fingerprint, absentAt, pv, request };
  return { do: 'ask-again', state: { ...options, phase: 'creating' } };
}

function whileSaving(state: Saving, observed: Observed): Step {
  const { claim, pending, pvWithSameName, hasPv } = observed;
  if (hasPv) return { do: 'confirm-saved', state };
  const removalStep = afterRemoval(state, observed);
  if (removalStep) return removalStep;
  const current = withDoubtCleared(state, observed);
  if (pvWithSameName && !isUnbound(claim)) {
    return { do: 'give-up', state: current, why: `the PV ${pvWithSameName.metadata.name} is for another volume` };
  }
  const replaced = pending?.storageClass && state.fingerprint && state.fingerprint !== pending.fingerprint;
  if (replaced && state.tries > 0) {
    return { do: 'give-up', state: current, why: 'its PV could not be saved, and its class or node has changed since' };
  }
  if (state.restored && state.request) return askAgain(current, state.request);
  return { do: 'save', state: { ...current, betweenSaves: undefined } };
}

function whileSaved({ lastCreateMayApplyUntil: until }: Saved, { now }: Observed): Step {
  return until > now ? awaitLateSave(until) : finish;
}

function whileDiscarding(state: Discarding, observed: Observed): Step {
  if (state.lastCreateMayApplyUntil > observed.now) {
    return {
      do: 'wait',
      reason: `${state.why}. The volume goes once no save can still land`,
      until: state.lastCreateMayApplyUntil,
    };
  }
  if (observed.hasPv) return finish;
  return afterRemoval(state, observed) ?? { do: 'delete-volume', state: withDoubtCleared(state, observed) };
}

/** The transition of provisioning's state machine, which `docs/design/provisioning.md` draws. */
export function nextStep(observed: Observed): Step {
  const { state } = observed;
  switch (state?.phase) {
    case 'creating':
      return whileCreating(state, observed);
    case 'saving':
      return whileSaving(state, observed);
    case 'saved':
      return whileSaved(state, observed);
    case 'discarding':
      return whileDiscarding(state, observed);
    default:
      return beforeAnyCall(state, observed);
  }
}

/**
 * What a failed CreateVolume means. `needs-new-token`: the call made no volume, and the backend will refuse the same
 * request for good.
 */
type CreateFailure = 'uncertain' | 'needs-new-token' | 'infeasible' | 'reschedule' | 'final';

const MAY_STILL_SUCCEED: Code[] = ['Canceled', 'DeadlineExceeded', 'Unavailable', 'Aborted'];

/** With `inDoubt`, an earlier call may have made the volume, and no later error can disprove that. */
export function classifyCreate(error: unknown, { inDoubt = false, mayReschedule = false } = {}): CreateFailure {
  if (!(error instanceof BackendError)) return 'uncertain';
  if (error.needsNewToken) return 'needs-new-token';
  if (inDoubt || MAY_STILL_SUCCEED.includes(error.code)) return 'uncertain';
  if (error.code === 'InvalidArgument') return 'infeasible';
  return error.code === 'ResourceExhausted' && mayReschedule ? 'reschedule' : 'final';
}
