import { BackendError } from '../../lib/backends/backend.ts';
import { errorFields, errorMessage } from '../../lib/errors.ts';
import { isConflict, isNotFound } from '../../lib/kube/errors.ts';
import { formatBytes, MAX_INT64 } from '../../lib/kube/quantity.ts';
import { LeaseLostError } from '../../lib/runtime/lease.ts';
import { callDriver } from './call.ts';
import type { Run } from './decide.ts';
import { classStatusOf } from './modification.ts';
import { partialParametersOf } from './partial-parameters.ts';
import { backOff, type ModifyScope, updateState, writeDecision } from './scope.ts';
import * as status from './status.ts';

async function takeStep(scope: ModifyScope, { task, companion, blocked }: Run): Promise<void> {
  const { step } = task;
  const { current, target } = classStatusOf(scope.observed.claim);
  switch (step.kind) {
    case 'modify':
    case 'expand': {
      const { modifyAndExpand } = await scope.backend(scope.observed.driver);
      return callDriver(scope, companion && modifyAndExpand ? [task, companion] : [task], { blocked });
    }
    case 'pending':
      await writeDecision(scope, status.modificationPending);
      return backOff(scope, task, step.why, 'infeasible');
    case 'stuck':
    case 'in use':
      return backOff(scope, task, step.why);
    case 'too large': {
      const why = `the request is more than the ${MAX_INT64} bytes that a volume can have`;
      const error = new BackendError('OutOfRange', why);
      await writeDecision(scope, status.expansionFailed(error, true));
      updateState(scope, { expand: undefined });
      return backOff(scope, task, `Cannot expand the volume: ${error.details}. Lower the request`, 'infeasible');
    }
    case 'give up':
      await writeDecision(scope, status.modificationGivenUp);
      return scope.recorder.normal('VolumeModifyCanceled', `Stopped the change to class "${target}"`);
    case 'cancel': {
      const left = Object.keys(partialParametersOf(scope.observed.pv));
      await writeDecision(scope, status.modificationEnded(current, left));
      const message = `Stopped the change to class "${target}" without applying "${current}" again: partial changes may remain`;
      return scope.recorder.warning('VolumeModifyCanceled', message);
    }
    case 'node refused':
      updateState(scope, { expand: { target: String(step.bytes), uncertain: false, heldBy: 'node' } });
      return backOff(scope, task, `The node could not expand the volume to ${formatBytes(step.bytes)}`, 'infeasible');
  }
}

/** An error other than the driver's answer changes neither the status nor the record of the last call. */
export async function perform(scope: ModifyScope, run: Run): Promise<void> {
  try {
    await takeStep(scope, run);
  } catch (error) {
    if (error instanceof LeaseLostError) throw error;
    // The claim has changed or gone, which the next read will show.
    if (isConflict(error) || isNotFound(error)) return;
    scope.log.warn(errorFields(error), 'the step failed');
    await backOff(scope, run.task, errorMessage(error), 'precheck');
  }
}
