import { sidecarLeases } from '../../lib/adoption/election.ts';
import { renewLease } from '../../lib/adoption/renew.ts';
import type { ProvisionState } from '../../lib/api/provision-state.ts';
import { claims, persistentVolumes, snapshots } from '../../lib/kube/resources.ts';
import { done, type Result, terminal } from '../../lib/runtime/result.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { provision } from './provision/provision.ts';
import { VOLUME_RECORD } from './records/request.ts';
import { CLONE, RESTORE } from './request/source.ts';
import { releaseSource } from './source-guard.ts';

/** A claim may want a volume, and may be the source of another claim's clone. */
async function reconcileClaim(scope: Scope<ProvisionState>): Promise<Result> {
  const readAt = scope.clock.now();
  const [claim, stored] = await Promise.all([scope.kube.get(claims, scope.request), scope.readEntry()]);
  await releaseSource(scope, CLONE, claim);
  return provision(scope, { claim, stored, readAt });
}

/** A cold start loads only provisioning, which is what a pod waits for. */
export async function reconcile(scope: Scope<ProvisionState>): Promise<Result> {
  const { kube, request } = scope;
  switch (request.kind) {
    case claims.kind:
      return reconcileClaim(scope);
    case persistentVolumes.kind:
      return (await import('./reclaim/reclaim.ts')).reclaim(scope);
    case VOLUME_RECORD:
      return (await import('./records/update.ts')).reconcileRecord(scope);
    case sidecarLeases.kind:
      return renewLease(scope);
    case snapshots.kind:
      await releaseSource(scope, RESTORE, await kube.get(snapshots, request));
      return done;
    default:
      return terminal(`pv-save does not handle ${request.kind}`);
  }
}
