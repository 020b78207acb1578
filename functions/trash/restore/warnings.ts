import { SECOND } from '../../../lib/clock.ts';
import { mapConcurrently } from '../../../lib/concurrently.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { claims, events } from '../../../lib/kube/resources.ts';
import { done, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import type { TaskScope } from '../../../lib/runtime/scope.ts';
import { RESTORED_FROM } from '../names.ts';
import { RESTORE_REFUSED } from './bind.ts';

/** The warnings that Kubernetes and Stowage record on a claim while the PV that it names is not yet bound to it. */
const UNBOUND_REASONS = ['FailedBinding', 'ClaimMisbound', 'ClaimLost', RESTORE_REFUSED];
const CONCURRENT_DELETES = 16;

const uidIfRestored = ({ metadata, status }: Claim): string | undefined =>
  status?.phase === 'Bound' && metadata.annotations?.[RESTORED_FROM] !== undefined ? metadata.uid : undefined;

/**
 * Deletes the warnings that restored claims got before they were Bound, and returns whether there were any. It works on
 * a whole namespace, since the API server reads all of a namespace's Events whatever the selector.
 */
export async function clearWarnings(kube: Kube, namespace: string): Promise<boolean> {
  const fieldSelector = `type=Warning,involvedObject.kind=${claims.kind}`;
  const warnings = (await kube.list(events, { namespace, fieldSelector })).filter(({ reason = '' }) =>
    UNBOUND_REASONS.includes(reason),
  );
  const restored = new Set(warnings.length > 0 ? await kube.listAs(claims, { namespace }, uidIfRestored) : []);
  const stale = warnings.filter(({ involvedObject }) => restored.has(involvedObject.uid ?? ''));
  await mapConcurrently(stale, CONCURRENT_DELETES, (each) => kube.delete(events, each));
  return stale.length > 0;
}

/** Repeats until none is found: Kubernetes' binder queues its Events, so some arrive after their claims are Bound. */
export async function reconcileWarnings({ kube, request }: TaskScope): Promise<Result> {
  return (await clearWarnings(kube, request.namespace)) ? requeueAfter(2 * SECOND, 'more warnings may come') : done;
}
