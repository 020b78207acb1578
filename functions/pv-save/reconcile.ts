import { claims, persistentVolumes, snapshots } from '../../lib/kube/resources.ts';
import type { Context, Reconciler } from '../../lib/loop/context.ts';
import type { ObjectKey } from '../../lib/loop/message.ts';
import { done, type Outcome, stop } from '../../lib/loop/outcome.ts';
import { provision } from './provision.ts';
import { reclaim } from './reclaim.ts';
import { CLONE, RESTORE } from './source.ts';
import { releaseSource } from './source-guard.ts';
import type { ProvisionState } from './state.ts';

/** A claim may want a volume, and may be another claim's source. */
async function reconcileClaim(context: Context, key: ObjectKey): Promise<Outcome> {
  const [claim, entry] = await Promise.all([
    context.kube.get(claims, key),
    context.entries.get<ProvisionState>('pv-save', key.uid),
  ]);
  await releaseSource(context, CLONE, claim);
  return provision(context, key, claim, entry);
}

export const reconcile: Reconciler = async (context, key) => {
  switch (key.kind) {
    case claims.kind:
      return reconcileClaim(context, key);
    case persistentVolumes.kind:
      return reclaim(context, key);
    case snapshots.kind:
      await releaseSource(context, RESTORE, await context.kube.get(snapshots, key));
      return done;
    default:
      return stop(`pv-save does not handle ${key.kind}`);
  }
};
