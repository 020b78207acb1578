import { RETIRED_EBS } from '../../lib/config/driver.ts';
import { requestedProvisioner } from '../../lib/kube/claims.ts';
import { claims, persistentVolumes, snapshots } from '../../lib/kube/resources.ts';
import { lazy } from '../../lib/runtime/memo.ts';
import { done, type Result, terminal } from '../../lib/runtime/result.ts';
import { isTask, type Scope, type TaskScope } from '../../lib/runtime/scope.ts';
import { provision } from './provision/provision.ts';
import type { ProvisionState } from './provision/state.ts';
import { VOLUME_RECORD } from './records/record.ts';
import { FROM_CLAIM, FROM_SNAPSHOT } from './request/source.ts';
import { releaseSource } from './source-guard.ts';

// A cold start loads only provisioning, which is what a pod waits for.
const loadReclaim = lazy(() => import('./reclaim/reclaim.ts'));
const loadRecords = lazy(() => import('./records/update.ts'));
const loadRetiredName = lazy(() => import('./retired-name.ts'));

/** A claim may want a volume, and may be the source of another claim's clone. */
async function reconcileClaim(scope: Scope<ProvisionState>): Promise<Result> {
  const readAt = scope.clock.now();
  const [claim, stored] = await Promise.all([scope.kube.get(claims, scope.request), scope.readEntry()]);
  await releaseSource(scope, FROM_CLAIM, claim);
  const result = await provision(scope, { claim, stored, readAt });
  // A claim may still name native EBS by its former name, `ebs.stowage.dev`.
  if (claim && requestedProvisioner(claim) === RETIRED_EBS) await (await loadRetiredName()).migrateClaim(scope, claim);
  return result;
}

async function runTask(scope: TaskScope): Promise<Result> {
  if (scope.request.kind === VOLUME_RECORD) return (await loadRecords()).reconcileRecord(scope);
  return (await import('./proofs/prove.ts')).prove(scope);
}

export async function reconcile(scope: Scope<ProvisionState> | TaskScope<ProvisionState>): Promise<Result> {
  if (isTask(scope)) return runTask(scope);
  const { kube, request } = scope;
  switch (request.kind) {
    case claims.kind:
      return reconcileClaim(scope);
    case persistentVolumes.kind:
      return (await loadReclaim()).reclaim(scope);
    case snapshots.kind:
      await releaseSource(scope, FROM_SNAPSHOT, await kube.get(snapshots, request));
      return done;
    default:
      return terminal(`pv-save does not handle ${request.kind}`);
  }
}
