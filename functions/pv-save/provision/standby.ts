import type { DriverLeadership } from '../../../lib/adoption/leadership.ts';
import { isLeader, mayCall, sidecarsLead, whoServes, willLead } from '../../../lib/adoption/leadership.ts';
import { SIDECAR_SILENCE } from '../../../lib/adoption/sidecar-events.ts';
import { withoutVolume } from '../state.ts';
import type { Observed, Step } from './decide.ts';
import type { Creating, ProvisionState } from './state.ts';

type StepThat<Do> = Extract<Step, { do: Do }>;

const finish: Step = { do: 'finish' };

/** A sidecar keeps a create in memory only. So whenever one may be asked for a volume, Stowage records the request. */
export const recordsForSidecars = (leadership: DriverLeadership): boolean =>
  !isLeader(leadership) && leadership.state !== 'lapsed' && leadership.state !== 'another-deployment';

/** Keeps the doubt about a removed PV from growing while the entry waits, as the API server's history moves on. */
function waitingState({ state, history, resourceVersion, abandoned, now }: Observed): ProvisionState | undefined {
  if (state?.phase !== 'creating') return state;
  return {
    ...state,
    absentAt: (history !== 'unknown' && resourceVersion) || state.absentAt,
    leftToSidecarUntil: state.leftToSidecarUntil && !abandoned ? now + SIDECAR_SILENCE : state.leftToSidecarUntil,
  };
}

function standBy(observed: Observed, leadership: DriverLeadership, state = waitingState(observed)): Step {
  return {
    do: 'stand-by',
    reason: `its driver is served by ${whoServes(leadership)}`,
    state,
    until: leadership.retryAt,
  };
}

/** No claim will have the volume, and no sidecar is seeing to it. Calls about it then cross none of a sidecar's. */
const isNobodys = ({ abandoned }: Observed, leadership: DriverLeadership): boolean =>
  sidecarsLead(leadership) && abandoned !== undefined && abandoned !== 'under-way';

function insteadOfCreating(
  step: StepThat<'create' | 'report-name-taken'>,
  observed: Observed,
  leadership: DriverLeadership,
): Step {
  const { state } = observed;
  const remembers = state?.phase === 'creating' || withoutVolume(state) !== undefined;
  const isNew = leadership.state === 'adopting' ? state?.phase !== 'creating' : !remembers;
  if (step.do === 'create' && isNew && recordsForSidecars(leadership)) return { ...step, do: 'inherit' };
  return remembers || willLead(leadership) ? standBy(observed, leadership) : finish;
}

/** A sidecar follows a new class or node under the same volume name, so the record of its request does too. */
function insteadOfSuperseding(state: Creating, observed: Observed, leadership: DriverLeadership): Step {
  const { claim, pending } = observed;
  const follows = state.leftToSidecarUntil && !state.superseded && claim && pending?.driver === state.driver;
  return follows && recordsForSidecars(leadership)
    ? { do: 'inherit', claim, pending, absentAt: state.absentAt }
    : standBy(observed, leadership);
}

function allowedReplay(step: StepThat<'replay'>, observed: Observed, leadership: DriverLeadership): Step {
  const { leftToSidecarUntil, ...state } = step.state;
  if (leftToSidecarUntil && observed.abandoned === 'refused') return finish;
  if (mayCall(leadership)) return { ...step, state };
  if (!isNobodys(observed, leadership) || observed.now < (leftToSidecarUntil ?? 0))
    return standBy(observed, leadership);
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
export function allowedStep(step: Step, observed: Observed, leadership: DriverLeadership): Step {
  if (step.do === 'replay') return allowedReplay(step, observed, leadership);
  if (isLeader(leadership)) return step;
  switch (step.do) {
    case 'create':
    case 'report-name-taken':
      return insteadOfCreating(step, observed, leadership);
    case 'supersede':
      return insteadOfSuperseding(step.state, observed, leadership);
    case 'confirm-saved':
      return crossedDeletion(step, observed) ? standBy(observed, leadership) : step;
    case 'delete-volume':
      return mayCall(leadership) || isNobodys(observed, leadership) ? step : standBy(observed, leadership, step.state);
    default:
      return step;
  }
}
