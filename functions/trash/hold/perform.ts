import { SECOND } from '../../../lib/clock.ts';
import { EXPIRES_AT, HELD_FOR, isHeldAsTwin, SAVED_PV, TRASHED_FROM } from '../../../lib/hold/names.ts';
import { holdAnnotations, removePlaceholder } from '../../../lib/hold/placeholder.ts';
import { recorderFor } from '../../../lib/kube/recorder.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import type { Backoff } from '../../../lib/runtime/backoff.ts';
import { done, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import { finishMigration } from '../migrate.ts';
import { namesVolume, tryRestore } from '../restore/bind.ts';
import type { Repair, Step } from './decide.ts';
import { applyExpiryEdit, awaitExpiry, dropExpiry, expire } from './expire.ts';
import { type BoundHold, type HoldScope, readClaimNamingPv } from './observe.ts';
import { bindToPlaceholder, deleteLatePv, recreatePv, saveAndRemovePv } from './recreate-pv.ts';
import { keepForGood, releaseHold } from './release.ts';

/** The backoff while Kubernetes' binder, or another worker, is about to act. */
export const RETRY_SOON: Backoff = { start: SECOND, max: 30 * SECOND };

/** Returns undefined if it has changed something, so that the caller reads the objects again. */
export async function performRepair(
  scope: HoldScope,
  repair: Exclude<Repair, { do: 'proceed' }>,
): Promise<Result | undefined> {
  const { kube } = scope;
  switch (repair.do) {
    case 'nothing':
      return done;
    case 'wait':
      return requeueAfter(RETRY_SOON, repair.reason);
    case 'remove-placeholder':
      return removePlaceholder(kube, repair.placeholder, repair.pv).then(() => done);
    case 'delete-late-pv':
      return deleteLatePv(kube, repair.pv).then(() => done);
    case 'save-and-remove-pv':
      return void (await saveAndRemovePv(kube, repair.placeholder, repair.pv));
    case 'recreate-pv':
      return void (await recreatePv(kube, repair.saved));
    case 'bind-pv':
      return void (await bindToPlaceholder(kube, repair.placeholder, repair.pv));
    case 'forget-saved-pv':
      return void (await kube.patch(claims, repair.placeholder, { metadata: { annotations: { [SAVED_PV]: null } } }));
    case 'finish-migration':
      return void (await finishMigration(scope, repair.pv));
  }
}

/** `releaseHold` changes a reason to `twin` on the PV alone, and the placeholder follows. Otherwise the PV follows. */
async function relabel({ kube }: HoldScope, { pv, placeholder, hold }: BoundHold): Promise<void> {
  const labels = { [HELD_FOR]: 'twin', [TRASHED_FROM]: null, [EXPIRES_AT]: null };
  if (isHeldAsTwin(pv)) await kube.patch(claims, placeholder, { metadata: { labels } });
  else await kube.patch(persistentVolumes, pv, { metadata: { annotations: holdAnnotations(pv, hold) } });
}

async function releaseUnlessNeeded(scope: HoldScope, held: BoundHold): Promise<Result | undefined> {
  const outcome = await releaseHold(scope, held, 'nothing needs it any more');
  if (outcome.is !== 'held' || held.hold.reason !== 'twin') return undefined;
  if (outcome.briefly) return requeueAfter(RETRY_SOON, outcome.reason);
  const recorder = recorderFor(scope, persistentVolumes, held.pv.metadata);
  await recorder.warning('VolumeFailedDelete', `The volume stays: ${outcome.reason}`, { single: true });
  return done;
}

/** Returns undefined if it has changed something, so that the caller reads the objects again. */
export async function performStep(
  scope: HoldScope,
  step: Step,
  held: BoundHold,
  now: number,
): Promise<Result | undefined> {
  switch (step) {
    case 'nothing':
      return done;
    case 'relabel':
      return void (await relabel(scope, held));
    case 'keep-for-good':
      return void (await keepForGood(scope, held));
    case 'drop-expiry':
      return void (await dropExpiry(scope, held));
    case 'apply-expiry-edit':
      return void (await applyExpiryEdit(scope, held));
    case 'await-expiry':
      return awaitExpiry(scope, held, now);
    case 'expire':
      return void (await expire(scope, held, now));
    case 'await-claim': {
      const claim = await readClaimNamingPv(scope, held);
      return claim && namesVolume(claim, held.pv) && (await tryRestore(scope, held, claim)) ? undefined : done;
    }
    case 'await-no-claim':
      return (await readClaimNamingPv(scope, held)) ? done : releaseUnlessNeeded(scope, held);
    case 'release':
      return releaseUnlessNeeded(scope, held);
  }
}
