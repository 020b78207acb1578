import { SECOND } from '../../../lib/clock.ts';
import { mapConcurrently } from '../../../lib/concurrently.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { claims, events } from '../../../lib/kube/resources.ts';
import { done, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import type { TaskScope } from '../../../lib/runtime/scope.ts';
import { RESTORED_FROM } from '../names.ts';
import { RESTORE_REFUSED } from './bind.ts';

/** What Kubernetes and Stowage say of a claim that names a PV which it does not have yet. */
const OF_WAITING = ['FailedBinding', 'ClaimMisbound', 'ClaimLost', RESTORE_REFUSED];
const CONCURRENT_DELETES = 16;

const uidIfRestored = ({ metadata, status }: Claim): string | undefined =>
  status?.phase === 'Bound' && metadata.annotations?.[RESTORED_FROM] !== undefined ? metadata.uid : undefined;

/**
 * A restored claim is well, and should not go on showing the warnings from its first moments. The API server reads all of
 * a namespace's Events for any selector, so this serves all of its claims at once. Returns whether it found any.
 */
export async function clearWarnings(kube: Kube, namespace: string): Promise<boolean> {
  const fieldSelector = `type=Warning,involvedObject.kind=${claims.kind}`;
  const warnings = (await kube.list(events, { namespace, fieldSelector })).filter(({ reason = '' }) =>
    OF_WAITING.includes(reason),
  );
  const restored = new Set(warnings.length > 0 ? await kube.listAs(claims, { namespace }, uidIfRestored) : []);
  const stale = warnings.filter(({ involvedObject }) => restored.has(involvedObject.uid ?? ''));
  await mapConcurrently(stale, CONCURRENT_DELETES, (each) => kube.delete(events, each));
  return stale.length > 0;
}

/** Kubernetes' binder posts its Events through a queue, so some come after their claims are Bound. */
export async function reconcileWarnings({ kube, request }: TaskScope): Promise<Result> {
  return (await clearWarnings(kube, request.namespace)) ? requeueAfter(2 * SECOND, 'more warnings may come') : done;
}
