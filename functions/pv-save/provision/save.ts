import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { isAlreadyExists, isConnectionRefused, isRefusal } from '../../../lib/kube/errors.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import { atMost, backoffDelay } from '../../../lib/runtime/backoff.ts';
import { done } from '../../../lib/runtime/result.ts';
import { namesVolume } from '../indexes.ts';
import { rememberSaved } from '../records/store.ts';
import { fail, type ProvisionScope, proceed, type StepResult } from './scope.ts';
import { LATE_WRITE, pvMayBeCreatedUntil, type Saving } from './state.ts';

/** With `LATE_WRITE`, a save that gets no answer can land up to 44 s after it was sent. */
const SAVE_TIMEOUT = 8 * SECOND;

/**
 * Returns the PV, or why it is not known to be saved. The lease's state notes until when the create may still apply.
 */
async function trySave({ kube, lease }: ProvisionScope, state: Saving): Promise<PersistentVolume | string> {
  const deadline = lease.deadline(SAVE_TIMEOUT);
  const tried = { ...state, tries: state.tries + 1 };
  lease.state = { ...tried, ...pvMayBeCreatedUntil(deadline + LATE_WRITE) };
  try {
    return await kube.create(persistentVolumes, state.pv, { deadline });
  } catch (error) {
    if (isConnectionRefused(error) || (isRefusal(error) && !isAlreadyExists(error))) lease.state = tried;
    if (!isAlreadyExists(error)) return errorMessage(error);
    const existing = await kube.get(persistentVolumes, state.pv.metadata);
    if (existing && namesVolume(existing, state.driver, state.handle)) return existing;
    lease.state = tried;
    return `a PV of that name exists, but not for the volume ${state.handle}`;
  }
}

export async function confirmSaved(
  scope: ProvisionScope,
  state: Saving,
  saved?: PersistentVolume,
): Promise<StepResult> {
  const { pv, request: _request, tries: _tries, betweenSaves: _betweenSaves, ...created } = state;
  await rememberSaved(scope, state, saved);
  await scope.recorder.normal('ProvisioningSucceeded', `Successfully provisioned volume ${pv.metadata.name}`);
  if (state.lastCreateMayApplyUntil <= scope.clock.now()) return done;
  scope.lease.state = { ...created, phase: 'saved', kept: undefined };
  return proceed;
}

export async function giveUp({ lease }: ProvisionScope, state: Saving, why: string): Promise<StepResult> {
  const { pv: _pv, request: _request, tries: _tries, betweenSaves: _betweenSaves, ...created } = state;
  await lease.checkpoint({ ...created, phase: 'discarding', why });
  return proceed;
}

export async function save(scope: ProvisionScope, state: Saving): Promise<StepResult> {
  const { lease, driverSettings: settings } = scope;
  const outcome = await trySave(scope, state);
  if (typeof outcome !== 'string') return confirmSaved(scope, state, outcome);

  const reason = `failed to save PersistentVolume ${state.pv.metadata.name}: ${outcome}`;
  const failed: Saving = { ...(lease.state as Saving), betweenSaves: true };
  lease.state = failed;
  // A save costs the driver nothing, and until it sticks the ledger is the volume's only record.
  if (settings.save.policy === 'retry') {
    return fail(scope, reason, { after: backoffDelay(atMost(MINUTE, settings.backoff), failed.tries, scope.random()) });
  }
  if (failed.tries < settings.save.tries) return fail(scope, reason, { after: settings.save.interval });
  return giveUp(scope, failed, `${reason}. Gave up after ${failed.tries} tries`);
}
