import { SIDECAR_SILENCE } from '../../../lib/adoption/sidecar-events.ts';
import type { Tenure } from '../../../lib/adoption/tenure.ts';
import { mayCall, sidecarsServe, takesWork, whoServes, willServe } from '../../../lib/adoption/tenure.ts';
import { withoutVolume } from '../state.ts';
import type { Observed, Step } from './decide.ts';
import type { Creating, ProvisionState } from './state.ts';

type StepThat<Do> = Extract<Step, { do: Do }>;

const finish: Step = { do: 'finish' };

/** A sidecar keeps a create in memory only. So whenever one may be asked for a volume, Stowage records the request. */
export const recordsForSidecars = (tenure: Tenure): boolean =>
  !takesWork(tenure) && tenure.state !== 'lapsed' && tenure.state !== 'another-deployment';

/** Keeps the doubt about a removed PV from growing while the entry waits, as the API server's history moves on. */
function waitingState({ state, history, resourceVersion, abandoned, now }: Observed): ProvisionState | undefined {
  if (state?.phase !== 'creating') return state;
  return {
    ...state,
    absentAt: (history !== 'unknown' && resourceVersion) || state.absentAt,
    leftToSidecarUntil: state.leftToSidecarUntil && !abandoned ? now + SIDECAR_SILENCE : state.leftToSidecarUntil,
  };
}

function standBy(observed: Observed, tenure: Tenure, state = waitingState(observed)): Step {
  return { do: 'stand-by', reason: `its driver is served by ${whoServes(tenure)}`, state, until: tenure.retryAt };
}

/** No claim will have the volume, and no sidecar is seeing to it. Calls about it then cross none of a sidecar's. */
const isNobodys = ({ abandoned }: Observed, tenure: Tenure): boolean =>
  sidecarsServe(tenure) && abandoned !== undefined && abandoned !== 'under-way';

function insteadOfCreating(step: StepThat<'create' | 'report-name-taken'>, observed: Observed, tenure: Tenure): Step {
  const { state } = observed;
  const remembers = state?.phase === 'creating' || withoutVolume(state) !== undefined;
  const isNew = tenure.state === 'adopting' ? state?.phase !== 'creating' : !remembers;
  if (step.do === 'create' && isNew && recordsForSidecars(tenure)) return { ...step, do: 'inherit' };
  return remembers || willServe(tenure) ? standBy(observed, tenure) : finish;
}

/** A sidecar follows a new class or node under the same volume name, so the record of its request does too. */
function insteadOfSuperseding(state: Creating, observed: Observed, tenure: Tenure): Step {
  const { claim, pending } = observed;
  const follows = state.leftToSidecarUntil && !state.superseded && claim && pending?.driver === state.driver;
  return follows && recordsForSidecars(tenure)
    ? { do: 'inherit', claim, pending, absentAt: state.absentAt }
    : standBy(observed, tenure);
}

function allowedReplay(step: StepThat<'replay'>, observed: Observed, tenure: Tenure): Step {
  const { leftToSidecarUntil, ...state } = step.state;
  if (leftToSidecarUntil && observed.abandoned === 'refused') return finish;
  if (mayCall(tenure)) return { ...step, state };
  if (!isNobodys(observed, tenure) || observed.now < (leftToSidecarUntil ?? 0)) return standBy(observed, tenure);
  return leftToSidecarUntil && observed.abandoned === 'not-begun' ? finish : { ...step, state };
}

/** A repeated call may have made the volume anew just after a sidecar deleted it. Its PV is then saved again once it has gone. */
function crossedDeletion({ state }: StepThat<'confirm-saved'>, { namesake }: Observed): boolean {
  const due = namesake?.status?.phase === 'Released' && namesake.spec.persistentVolumeReclaimPolicy === 'Delete';
  return due && state.recreated === true && state.tries === 0;
}

/**
 * Returns `step` if Stowage's tenure of the driver allows it, and otherwise what to do instead. Saving a PV needs no
 * tenure: it calls no driver, and a sidecar would save the same PV under the same name.
 */
export function allowedStep(step: Step, observed: Observed, tenure: Tenure): Step {
  if (step.do === 'replay') return allowedReplay(step, observed, tenure);
  if (takesWork(tenure)) return step;
  switch (step.do) {
    case 'create':
    case 'report-name-taken':
      return insteadOfCreating(step, observed, tenure);
    case 'supersede':
      return insteadOfSuperseding(step.state, observed, tenure);
    case 'confirm-saved':
      return crossedDeletion(step, observed) ? standBy(observed, tenure) : step;
    case 'delete-volume':
      return mayCall(tenure) || isNobodys(observed, tenure) ? step : standBy(observed, tenure, step.state);
    default:
      return step;
  }
}
