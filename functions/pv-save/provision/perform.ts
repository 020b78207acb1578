import { inputBackoff } from '../../../lib/runtime/backoff.ts';
import { lazy } from '../../../lib/runtime/memo.ts';
import { done, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import { create, type FirstCall } from './create.ts';
import type { Step } from './decide.ts';
import { confirmSaved, giveUp, save } from './save.ts';
import { fail, type ProvisionScope, proceed, type StepResult } from './scope.ts';
import { inherit } from './sidecar.ts';
import { withoutVolume } from './state.ts';

/** Few claims need these steps, so a cold start does not load them. */
export const loadRecovery = lazy(() => import('./recovery.ts'));

async function wait(scope: ProvisionScope, reason: string, until: number | undefined): Promise<Result> {
  const { lease, clock, driverSettings } = scope;
  const after = until === undefined ? driverSettings.backoff : until - clock.now();
  // A claim whose volume is to be discarded has no other sign of why it is still Pending.
  if (lease.state?.phase === 'discarding') return fail(scope, reason, { after });
  if (lease.state?.phase === 'holding') lease.state = withoutVolume(lease.state);
  return requeueAfter(after, reason);
}

/**
 * Carries out the step that `nextStep` chose. `recorded` is a `create`'s call, if the fast path has put it in the
 * ledger.
 */
export async function perform(scope: ProvisionScope, step: Step, recorded?: FirstCall): Promise<StepResult> {
  const { lease, driverSettings: settings } = scope;
  switch (step.do) {
    case 'finish':
      return done;
    case 'wait':
      return wait(scope, step.reason, step.until);
    case 'report-name-taken':
      lease.state = withoutVolume(lease.state);
      return fail(scope, `a PV named ${step.name} exists, and is not for this claim`, {
        after: inputBackoff(settings.backoff),
      });
    case 'create':
      // The lease's length and the settings are those of the driver that the claim named before the lease.
      if (step.pending.driver !== scope.driverName) return requeueAfter(0, 'the claim now asks another driver');
      return create(scope, step, recorded);
    case 'inherit':
      return inherit(scope, step.claim, step.pending, step.absentAt);
    case 'stand-by':
      lease.state = step.state;
      return requeueAfter(step.until - scope.clock.now(), step.reason);
    case 'replay':
      return (await loadRecovery()).replay(scope, step.state, step.wanted);
    case 'supersede':
      return (await loadRecovery()).supersede(scope, step.state);
    case 'ask-again':
      await lease.checkpoint(step.state);
      return proceed;
    case 'save':
      // After a crash in this save, the PV's history is read from the resourceVersion that is recorded here.
      await lease.checkpoint(step.state);
      return save(scope, step.state);
    case 'confirm-saved':
      return confirmSaved(scope, step.state);
    case 'give-up':
      return giveUp(scope, step.state, step.why);
    case 'delete-volume':
      return (await loadRecovery()).deleteVolume(scope, step.state);
    case 'forget-volume':
      return (await loadRecovery()).forgetVolume(scope, step.state);
    case 'await-operator':
      return (await loadRecovery()).awaitOperator(scope, step.state);
  }
}
