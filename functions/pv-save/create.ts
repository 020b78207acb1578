import { inputBackoff } from '../../lib/backoff.ts';
import { errorMessage } from '../../lib/errors.ts';
import { normal, warning } from '../../lib/kube/events.ts';
import type { Claim } from '../../lib/kube/objects.ts';
import { claims } from '../../lib/kube/resources.ts';
import { readSecret } from '../../lib/kube/secrets.ts';
import { settled, type Verdict } from '../../lib/loop/attempt.ts';
import { BackendError, type Call, type Capabilities, type Volume } from '../../lib/volumes/backend.ts';
import { classifyCreate } from './failure.ts';
import { fail, type Job, tell } from './job.ts';
import { SELECTED_NODE, selectedNodeOf } from './names.ts';
import { completeVolume, defectOf } from './order.ts';
import { type Classes, prepareOrder } from './prepare.ts';
import { WrongNodeError } from './read-topology.ts';
import { discard, save } from './save.ts';
import { holdSource } from './source-guard.ts';
import type { Creating, Discarding, Holding, ProvisionState, Saving } from './state.ts';

interface Creation {
  state: Creating;
  capabilities: Capabilities;
  call: Call;
  /** Set for a first call, about which nothing is in doubt yet. */
  fresh?: Claim;
}

const couldNot = (error: unknown): string => `failed to provision volume: ${errorMessage(error)}`;

async function capabilitiesOf({ context, driver, lease }: Job): Promise<Capabilities> {
  return (await context.backend(driver)).capabilities(lease.deadline());
}

/** What is worth keeping when no volume can exist: just which generation the next request needs, if any. */
function withoutVolume({ driver, storageClassName }: ProvisionState, generation?: number): Holding | undefined {
  return generation ? { phase: 'holding', driver, storageClassName, generation } : undefined;
}

/** Hands the claim back to the scheduler. */
async function reschedule(job: Job, claim: Claim, error: unknown): Promise<Verdict> {
  await tell(job, warning('ProvisioningFailed', couldNot(error)));
  await job.context.kube.update(claims, claim, (current) =>
    selectedNodeOf(current) === selectedNodeOf(claim)
      ? { metadata: { annotations: { [SELECTED_NODE]: null } } }
      : undefined,
  );
  return settled;
}

async function afterFailure(job: Job, { state, fresh }: Creation, error: unknown): Promise<Verdict> {
  const { request } = state;
  const failure = classifyCreate(error, !fresh, Boolean(fresh && selectedNodeOf(fresh) && request.topology));
  const generation = (request.generation ?? 0) + Number(failure === 'spoiled');
  if (failure !== 'uncertain') job.lease.state = withoutVolume(state, generation);
  if (failure === 'reschedule' && fresh) return reschedule(job, fresh, error);
  return fail(job, couldNot(error), failure === 'infeasible' ? job.settings.infeasibleRetry : undefined);
}

function stateAfter({ state, capabilities }: Creation, volume: Volume): Saving | Discarding {
  const { driver, storageClassName, secret } = state;
  const made = { driver, storageClassName, secret, handle: volume.handle, quietAt: 0 };
  const why = defectOf(state, volume);
  if (why) return { ...made, phase: 'discarding', why };
  return { ...made, phase: 'saving', pv: completeVolume(state, volume, capabilities.topology), tries: 0 };
}

/** With its source gone a replay can never succeed. The handle is known, and no waiting claim can be misled by its PV. */
async function answeredBefore(
  { context, claim: key }: Job,
  { state }: Creation,
  error: unknown,
): Promise<Saving | Discarding | undefined> {
  if (!state.answered || !(error instanceof BackendError && error.code === 'NotFound')) return undefined;
  const claim = await context.kube.get(claims, key);
  return !claim || claim.spec.volumeName ? state.answered : undefined;
}

async function create(job: Job, creation: Creation): Promise<Verdict> {
  const { context, lease, claim } = job;
  const backend = await context.backend(job.driver);
  const [answer] = await Promise.allSettled([
    backend.create(creation.state.request, creation.call),
    tell(
      job,
      normal(
        'Provisioning',
        `External provisioner is provisioning volume for claim "${claim.namespace}/${claim.name}"`,
      ),
    ),
  ]);
  const error: unknown = answer.status === 'rejected' ? answer.reason : undefined;
  const next =
    answer.status === 'fulfilled' ? stateAfter(creation, answer.value) : await answeredBefore(job, creation, error);
  if (!next) return afterFailure(job, creation, error);

  await lease.record(next).catch(async (error: unknown) => {
    // What others did with this volume meanwhile is unknown, so the entry comes back as a call to replay.
    await lease.restore({ ...creation.state, answered: next });
    throw error;
  });
  return next.phase === 'saving' ? save(job, next, { replay: !creation.fresh }) : discard(job, next);
}

/** Everything up to the first call. The request is in the ledger when this returns. */
async function writeAhead(job: Job, claim: Claim, classes: Classes, generation?: number): Promise<Creation> {
  const { context, lease, driver, settings } = job;
  const capabilities = await capabilitiesOf(job);
  const order = await prepareOrder(context, claim, classes, { name: driver, settings, capabilities });
  const secrets = await readSecret(context.kube, order.secret);
  const { storageClassName, secret, source } = order;
  if (source) {
    job.source = source;
    await lease.record({ phase: 'holding', driver, storageClassName, secret, source, generation });
    await holdSource(context, source);
  }
  const state: Creating = { ...order, phase: 'creating', request: { ...order.request, generation } };
  await lease.record(state);
  return { state, capabilities, call: { secrets, deadline: lease.deadline() }, fresh: claim };
}

/** Makes a volume for a claim that was read live under the lease. */
export async function begin(job: Job, claim: Claim, classes: Classes): Promise<Verdict> {
  const held = job.lease.state?.phase === 'holding' ? job.lease.state : undefined;
  let creation: Creation;
  try {
    creation = await writeAhead(job, claim, classes, held?.generation);
  } catch (error) {
    job.lease.state = held && withoutVolume(held, held.generation);
    if (error instanceof WrongNodeError) return reschedule(job, claim, error);
    return fail(job, couldNot(error), inputBackoff(job.settings.backoff));
  }
  return create(job, creation);
}

/** Repeats a call whose result is unknown, exactly as it was made. */
export async function replay(job: Job, state: Creating): Promise<Verdict> {
  let creation: Creation;
  try {
    const [capabilities, secrets] = await Promise.all([
      capabilitiesOf(job),
      readSecret(job.context.kube, state.secret),
    ]);
    creation = { state, capabilities, call: { secrets, deadline: job.lease.deadline() } };
  } catch (error) {
    return fail(job, couldNot(error), inputBackoff(job.settings.backoff));
  }
  return create(job, creation);
}
