import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import type { Result } from '../../lib/runtime/result.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { reconcileGrantor } from './claim/class-or-namespace.ts';
import { reconcileClaim } from './claim/reconcile.ts';
import { followLabels, NAMESPACE_LABELS } from './hold/namespace-labels.ts';
import { recordHeartbeat } from './hold/outage.ts';
import { reconcileHold } from './hold/reconcile.ts';
import { migrate } from './migrate.ts';
import { reconcilePublished } from './published/publish.ts';
import { OLD_RECORD, PUBLISHED, PULSE, WARNINGS } from './requests.ts';
import { reconcileWarnings } from './restore/warnings.ts';

/** No lease is needed: the trash calls no driver, and every write is guarded by the version that it read. */
export function reconcile(scope: Scope): Promise<Result> {
  const { kind, name } = scope.request;
  switch (kind) {
    case claims.kind:
      return reconcileClaim(scope);
    case persistentVolumes.kind:
      return reconcileHold(scope, name);
    case OLD_RECORD:
      return migrate(scope, name);
    case NAMESPACE_LABELS:
      return followLabels(scope, name);
    case PUBLISHED:
      return reconcilePublished(scope);
    case PULSE:
      return recordHeartbeat(scope);
    case WARNINGS:
      return reconcileWarnings(scope);
    default:
      return reconcileGrantor(scope);
  }
}
