import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { type Result, terminal } from '../../lib/runtime/result.ts';
import { isTask, type Scope, type TaskScope } from '../../lib/runtime/scope.ts';
import { reconcileClassOrNamespace } from './claim/class-or-namespace.ts';
import { reconcileClaim } from './claim/reconcile.ts';
import { syncNamespaceLabels } from './hold/namespace-labels.ts';
import { recordHeartbeat } from './hold/outage.ts';
import { reconcileHold } from './hold/reconcile.ts';
import { migrate } from './migrate.ts';
import { reconcilePublished } from './published/publish.ts';
import { HEARTBEAT, NAMESPACE_LABELS, OLD_RECORD, PUBLISHED, WARNINGS } from './requests.ts';
import { reconcileWarnings } from './restore/warnings.ts';

async function runTask(scope: TaskScope): Promise<Result> {
  const { kind, name } = scope.request;
  switch (kind) {
    case persistentVolumes.kind:
      return reconcileHold(scope, name);
    case OLD_RECORD:
      return migrate(scope, name);
    case NAMESPACE_LABELS:
      return syncNamespaceLabels(scope, name);
    case PUBLISHED:
      return reconcilePublished(scope);
    case HEARTBEAT:
      return recordHeartbeat(scope);
    case WARNINGS:
      return reconcileWarnings(scope);
    default:
      return terminal(`trash does not handle ${kind}`);
  }
}

/** No lease is needed: the trash calls no driver, and every write is guarded by the version that it read. */
export function reconcile(scope: Scope | TaskScope): Promise<Result> {
  if (isTask(scope)) return runTask(scope);
  return scope.request.kind === claims.kind ? reconcileClaim(scope) : reconcileClassOrNamespace(scope);
}
