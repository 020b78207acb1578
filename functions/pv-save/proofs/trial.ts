import type { Answer, Proof, Question } from '../../../lib/adoption/proofs.ts';
import { BackendError, type Parameters } from '../../../lib/backends/backend.ts';
import type { Inspector } from '../../../lib/backends/inspector.ts';
import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { errorMessage } from '../../../lib/errors.ts';
import type { Entry } from '../../../lib/ledger/entry.ts';
import { DEFAULT_BACKOFF } from '../../../lib/runtime/backoff.ts';
import { type LeasedScope, withLease } from '../../../lib/runtime/lease.ts';
import type { Task } from '../../../lib/runtime/request.ts';
import { done, failed, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import type { TaskScope } from '../../../lib/runtime/scope.ts';
import { classifyCreate } from '../provision/decide.ts';
import { openInspector } from './inspector.ts';
import { trialVolumeName } from './kind.ts';

const TIMEOUT = 30 * SECOND;
/** By then a search finds the volume of a create that the first attempt sent, however late EC2 acted on it. */
const SETTLES_AFTER = 10 * MINUTE;
const LOOK_AGAIN = requeueAfter(30 * SECOND, 'a trial volume may still appear');

const causeOf = (error: unknown): string => (error instanceof BackendError ? error.details : errorMessage(error));

async function createAndDelete(
  { lease, request, clusterUid }: LeasedScope<unknown, Task>,
  inspector: Inspector,
  parameters: Parameters,
): Promise<[Answer, Result]> {
  const name = trialVolumeName(request.id);
  let handle: string;
  try {
    handle = await inspector.createTrial(name, parameters, { deadline: lease.deadline(), secrets: {}, clusterUid });
  } catch (error) {
    const forbidden = error instanceof BackendError && error.code === 'PermissionDenied';
    return [{ problem: causeOf(error), forbidden }, classifyCreate(error) === 'uncertain' ? LOOK_AGAIN : done];
  }
  try {
    await inspector.deleteTrial(name, handle, await lease.renewedDeadline());
    return [{}, done];
  } catch (error) {
    const problem = `the trial volume ${handle} is not deleted yet, and Stowage keeps trying: ${causeOf(error)}`;
    return [{ problem }, failed(problem)];
  }
}

/**
 * Makes a volume and deletes it. Only the attempt that writes the ledger entry creates. Every later one deletes what has
 * the volume's name, and the sweep sends such attempts for as long as the entry lasts.
 */
export async function runTrial(scope: TaskScope, proof: Proof, entry: Entry | undefined): Promise<Result> {
  const inspector = await openInspector(scope);
  return withLease(scope, { entry, fingerprint: '', timeout: TIMEOUT, backoff: DEFAULT_BACKOFF }, async (leased) => {
    const asked = await proof.read();
    const open: Question | undefined = asked?.answer ? undefined : asked?.question;
    if (entry) {
      if (open) await proof.answer(open, { problem: 'the trial was interrupted. Run this again' });
      const hasSettled = scope.clock.now() > entry.createdAt + SETTLES_AFTER;
      await inspector.deleteTrial(trialVolumeName(scope.request.id), undefined, leased.lease.deadline());
      return hasSettled ? done : LOOK_AGAIN;
    }
    if (open?.about !== 'trial') return done;
    const [answer, result] = await createAndDelete(leased, inspector, open.parameters);
    await proof.answer(open, answer);
    return result;
  });
}
