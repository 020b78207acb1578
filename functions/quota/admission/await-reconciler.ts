import { SECOND } from '../../../lib/clock.ts';
import { SYSTEM_NAMESPACE } from '../../../lib/config/schema.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { namespaces } from '../../../lib/kube/resources.ts';
import { backoffDelay } from '../../../lib/runtime/backoff.ts';
import type { Runtime } from '../../../lib/runtime/ports.ts';
import type { AdmissionRequest } from '../../../lib/runtime/webhook.ts';
import { resourceQuotas, sharedQuotas } from '../quota.ts';
import { readLastSync } from '../webhook-config/last-sync.ts';
import { SYNC_HOOKS } from '../webhook-config/rules.ts';
import { type Review, resourceNameOf } from './review.ts';

/** A sync that succeeded this recently spares a burst of new quotas the wait for another. */
const MAX_SYNC_AGE = 15 * SECOND;
const POLL = { start: 25, max: 200 };
const LIMITING_KINDS = [resourceQuotas.plural, namespaces.plural, `${sharedQuotas.plural}.stowage.dev`];
const NOT_ENFORCED = 'a new limit would not be enforced, because the function quota';

/** These kinds are sent by `newLimitsHook`, whose match condition skips the writes that add no limit. */
export const mayAddLimit = (request: AdmissionRequest): boolean => LIMITING_KINDS.includes(resourceNameOf(request));

/**
 * A new limit is enforced only once the reconciler has added a hook for it, so these reviews fail unless it can write the
 * hooks. If it has not done so recently, this asks it to, and waits for the outcome.
 */
export async function awaitReconciler(
  runtime: Runtime,
  name: string,
  reviews: readonly Review[],
  signal: AbortSignal,
): Promise<void> {
  const { clock, queues } = runtime;
  const setFailure = (failure: string | undefined): void => {
    for (const review of reviews) review.failure = failure;
  };
  try {
    const cluster = await runtime.cluster(name);
    const before = await readLastSync(cluster);
    if (before && before.failure === undefined && clock.now() - before.at < MAX_SYNC_AGE) return;

    // SQS serves a quiet namespace first, so a backlog of SharedQuotas does not hold this up.
    await queues.send('quota', [{ ...SYNC_HOOKS, namespace: SYSTEM_NAMESPACE, cluster: name }]);
    setFailure(`${NOT_ENFORCED} is failing or behind: it did not answer in time. See stowage status`);
    for (let polls = 1; !signal.aborted; polls++) {
      await clock.sleep(backoffDelay(POLL, polls, 0), signal);
      const last = await readLastSync(cluster);
      if (last && last.at !== before?.at)
        return setFailure(last.failure && `${NOT_ENFORCED} cannot write the webhook's rules: ${last.failure}`);
    }
  } catch (error) {
    setFailure(errorMessage(error));
  }
}
