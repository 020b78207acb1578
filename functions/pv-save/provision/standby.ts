import { sidecarsLead, whoServes } from '../../../lib/adoption/leadership.ts';
import { SIDECAR_SILENCE } from '../../../lib/adoption/sidecar-events.ts';
import type { Gate } from '../../../lib/runtime/gate.ts';
import { withoutVolume } from '../state.ts';
import type { Observed, Step } from './decide.ts';
import type { Creating, ProvisionState } from './state.ts';

type StepThat<Do> = Extract<Step, { do: Do }>;

const finish: Step = { do: 'finish' };

/** A sidecar keeps a create in memory only. So whenever one may be asked for a volume, Stowage records the request. */
export const recordsForSidecars = (gate: Gate): boolean =>
  !gate.isLeader && gate.state !== 'lapsed' && gate.state !== 'another-deployment';

/** Keeps the doubt about a removed PV from growing while the entry waits, as the API server's history moves on. */
function waitingState({ state, history, resourceVersion, abandoned, now }: Observed): ProvisionState | undefined {
  if (state?.phase !== 'creating') return state;
  return {
    ...state,
    absentAt: (history !== 'unknown' && resourceVersion) || state.absentAt,
    leftToSidecarUntil: state.leftToSidecarUntil && !abandoned ? now + SIDECAR_SILENCE : state.leftToSidecarUntil,
  };
}

function standBy(observed: Observed, gate: Gate, state = waitingState(observed)): Step {
  return {
    do: 'stand-by',
    reason: `its driver is served by ${whoServes(gate)}`,
    state,
    until: gate.retryAt,
  };
}

/** No claim will have the volume, and no sidecar is seeing to it. Calls about it then cross none of a sidecar's. */
const isNobodys = ({ abandoned }: Observed, gate: Gate): boolean =>
  sidecarsLead(gate) && abandoned !== undefined && abandoned !== 'under-way';

function insteadOfCreating(step: StepThat<'create' | 'report-name-taken'>, observed: Observed, gate: Gate): Step {
  const { state } = observed;
  const remembers = state?.phase === 'creating' || withoutVolume(state) !== undefined;
  const isNew = gate.state === 'adopting' ? state?.phase !== 'creating' : !remembers;
  if (step.do === 'create' && isNew && recordsForSidecars(gate)) return { ...step, do: 'inherit' };
  return remembers || gate.willLead ? standBy(observed, gate) : finish;
}

/** A sidecar follows a new class or node under the same volume name, so the record of its request does too. */
function insteadOfSuperseding(state: Creating, observed: Observed, gate: Gate): Step {
  const { claim, pending } = observed;
  const follows = state.leftToSidecarUntil && !state.superseded && claim && pending?.driver === state.driver;
  return follows && recordsForSidecars(gate)
    ? { do: 'inherit', claim, pending, absentAt: state.absentAt }
    : standBy(observed, gate);
}

function allowedReplay(step: StepThat<'replay'>, observed: Observed, gate: Gate): Step {
  const { leftToSidecarUntil, ...state } = step.state;
  if (leftToSidecarUntil && observed.abandoned === 'refused') return finish;
  if (gate.mayCall) return { ...step, state };
  if (!isNobodys(observed, gate) || observed.now < (leftToSidecarUntil ?? 0)) return standBy(observed, gate);
  return leftToSidecarUntil && observed.abandoned === 'not-begun' ? finish : { ...step, state };
}

/** A repeated call may have made the volume anew just after a sidecar deleted it. Its PV is then saved again once it has gone. */
function crossedDeletion({ state }: StepThat<'confirm-saved'>, { namesake }: Observed): boolean {
  const due = namesake?.status?.phase === 'Released' && namesake.spec.persistentVolumeReclaimPolicy === 'Delete';
  return due && state.recreated === true && state.tries === 0;
}

/**
 * Returns `step` if Stowage's leadership of the driver allows it, and otherwise what to do instead. Saving a PV needs no
 * leadership: it calls no driver, and a sidecar would save the same PV under the same name.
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
      return crossedDeletion(step, observed) ? standBy(observed, gate) : step;
    case 'delete-volume':
      return gate.mayCall || isNobodys(observed, gate) ? step : standBy(observed, gate, step.state);
    default:
      return step;
  }
}
