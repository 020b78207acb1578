import { atMost, backoffDelay } from '../../lib/backoff.ts';
import { MINUTE, SECOND } from '../../lib/clock.ts';
import { errorMessage } from '../../lib/errors.ts';
import { isAlreadyExists, isRefusal } from '../../lib/kube/errors.ts';
import { normal, warning } from '../../lib/kube/events.ts';
import type { PersistentVolume } from '../../lib/kube/objects.ts';
import { persistentVolumes } from '../../lib/kube/resources.ts';
import { settled, unsettled, type Verdict } from '../../lib/loop/attempt.ts';
import { nodeDriverOf } from '../../lib/volumes/ownership.ts';
import { readDeletionSecret } from './deletion-secret.ts';
import { fail, type Job, tell } from './job.ts';
import type { Discarding, Saving } from './state.ts';

const SAVE_TIMEOUT = 8 * SECOND;
/** The API server gives up on a write 34 s after it arrives. */
export const LATE_WRITE = 36 * SECOND;

function holds({ driver, handle }: Saving | Discarding, pv: PersistentVolume | undefined): boolean {
  return pv?.spec.csi?.driver === nodeDriverOf(driver) && pv.spec.csi.volumeHandle === handle;
}

/** Under any name: an operator may have made one by hand, and two PVs must never share a volume. */
async function hasPv({ context }: Job, state: Saving | Discarding): Promise<boolean> {
  return (await context.kube.list(persistentVolumes)).some((pv) => holds(state, pv));
}

/** Gives why the PV is not known to be saved, and leaves in the lease when that save can no longer land. */
async function trySave({ context: { kube }, lease }: Job, state: Saving): Promise<string | undefined> {
  const deadline = lease.deadline(SAVE_TIMEOUT);
  const tried = { ...state, tries: state.tries + 1 };
  lease.state = { ...tried, quietAt: deadline + LATE_WRITE };
  try {
    await kube.create(persistentVolumes, state.pv, { deadline });
    return undefined;
  } catch (error) {
    if (isRefusal(error)) lease.state = tried;
    if (!isAlreadyExists(error)) return errorMessage(error);
    const existing = await kube.get(persistentVolumes, state.pv.metadata);
    return holds(state, existing) ? undefined : `a PV of that name exists, but not for the volume ${state.handle}`;
  }
}

export async function save(job: Job, state: Saving, { replay }: { replay: boolean }): Promise<Verdict> {
  const { context, lease, settings } = job;
  const { name } = state.pv.metadata;
  const problem = replay && (await hasPv(job, state)) ? undefined : await trySave(job, state);
  if (problem === undefined) {
    await tell(job, normal('ProvisioningSucceeded', `Successfully provisioned volume ${name}`));
    return settled;
  }

  const reason = `failed to save PersistentVolume ${name}: ${problem}`;
  const { pv: _pv, tries, ...made } = lease.state as Saving;
  // A save costs the driver nothing, and until it sticks the ledger is the volume's only record.
  if (settings.save.policy === 'retry')
    return fail(job, reason, backoffDelay(atMost(MINUTE, settings.backoff), tries, context.random()));
  if (tries < settings.save.tries) return fail(job, reason, settings.save.interval);
  const discarding: Discarding = { ...made, phase: 'discarding', why: `${reason}. Gave up after ${tries} tries` };
  await lease.record(discarding);
  return discard(job, discarding);
}

/** Deletes a volume that will get no PV. The claim, if it is still there, then starts afresh. */
export async function discard(job: Job, state: Discarding): Promise<Verdict> {
  const { context, lease, settings } = job;
  const remaining = state.quietAt - context.clock.now();
  if (remaining > 0) return fail(job, `${state.why}. The volume goes once no save can still land`, remaining);
  if (await hasPv(job, state)) return settled;
  try {
    const backend = await context.backend(state.driver);
    await backend.capabilities(lease.deadline());
    const secrets = await readDeletionSecret(context, state.secret);
    await backend.delete(state.handle, { secrets, deadline: lease.deadline() });
  } catch (error) {
    const reason = `failed to delete the volume ${state.handle}, which has no PV: ${errorMessage(error)}`;
    await tell(job, warning('ProvisioningCleanupFailed', reason));
    return unsettled(reason);
  }
  lease.state = undefined;
  const pause = settings.save.policy === 'bounded' ? settings.save.interval : undefined;
  return fail(job, `${state.why}. The volume was deleted`, pause);
}
