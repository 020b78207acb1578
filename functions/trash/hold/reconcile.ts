import { SECOND } from '../../../lib/clock.ts';
import { EXPIRES_AT, HELD_FOR, isHeldAsTwin, TRASHED_FROM } from '../../../lib/hold/names.ts';
import { holdAnnotations, removePlaceholder } from '../../../lib/hold/placeholder.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { recorderFor } from '../../../lib/kube/recorder.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { readClusterRestoredAt } from '../../../lib/ledger/mark.ts';
import type { Backoff } from '../../../lib/runtime/backoff.ts';
import { done, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import { finishMigration } from '../migrate.ts';
import { namesVolume, tryRestore } from '../restore/bind.ts';
import { nextRepair, nextStep, type Repair } from './decide.ts';
import { awaitExpiry, dropExpiry, expire, followEdit } from './expire.ts';
import { type BoundHold, type HoldScope, readHoldObjects } from './observe.ts';
import { forgetSavedVolume, letVolumeGo, pointVolume, recreatePv, undoRewrite } from './recreate-pv.ts';
import { keepForGood, releaseHold } from './release.ts';

/** For what Kubernetes' binder, or another worker, is about to do. */
const SHORTLY: Backoff = { start: SECOND, max: 30 * SECOND };
/** More than the longest way from a PV that is being deleted to the end of its hold. */
const MOST_STEPS = 12;

/** Returns undefined if it has changed something, so that there may be more to do. */
async function perform(scope: HoldScope, repair: Exclude<Repair, { do: 'tend' }>): Promise<Result | undefined> {
  const { kube } = scope;
  switch (repair.do) {
    case 'nothing':
      return done;
    case 'wait':
      return requeueAfter(SHORTLY, repair.reason);
    case 'remove-placeholder':
      return removePlaceholder(kube, repair.placeholder, repair.pv).then(() => done);
    case 'undo-rewrite':
      return undoRewrite(kube, repair.pv).then(() => done);
    case 'let-pv-go':
      return void (await letVolumeGo(kube, repair.placeholder, repair.pv));
    case 'write-pv':
      return void (await recreatePv(kube, repair.saved));
    case 'point-pv':
      return void (await pointVolume(kube, repair.placeholder, repair.pv));
    case 'forget-saved-pv':
      return void (await forgetSavedVolume(kube, repair.placeholder));
    case 'finish-migration':
      return void (await finishMigration(scope, repair.pv));
  }
}

/** Brings the placeholder and the PV of a name to rest. Returns their hold, or else what is left to wait for. */
export async function repairHold(scope: HoldScope, name: string): Promise<BoundHold | Result> {
  for (let steps = 0; steps < MOST_STEPS; steps++) {
    const repair = nextRepair(await readHoldObjects(scope.kube, name), scope.clock.now());
    const outcome = repair.do === 'tend' ? repair.held : await perform(scope, repair);
    if (outcome) return outcome;
  }
  return requeueAfter(SHORTLY, 'its PV keeps changing');
}

export const isBoundHold = (outcome: BoundHold | Result): outcome is BoundHold => 'hold' in outcome;

/** A hold becomes a twin's by one write to the PV, which its placeholder then follows. */
async function relabel({ kube }: HoldScope, { pv, placeholder, hold }: BoundHold): Promise<void> {
  const labels = { [HELD_FOR]: 'twin', [TRASHED_FROM]: null, [EXPIRES_AT]: null };
  if (isHeldAsTwin(pv)) await kube.patch(claims, placeholder, { metadata: { labels } });
  else await kube.patch(persistentVolumes, pv, { metadata: { annotations: holdAnnotations(pv, hold) } });
}

/** Returns the claim that has the old claim's name, if it names the PV. */
export async function readClaimNamingPv({ kube }: HoldScope, { pv, hold }: BoundHold): Promise<Claim | undefined> {
  const { namespace, name } = hold.claim.metadata;
  const claim = await kube.get(claims, { namespace, name });
  return claim?.spec.volumeName === pv.metadata.name ? claim : undefined;
}

async function releaseUnlessNeeded(scope: HoldScope, held: BoundHold): Promise<Result | undefined> {
  const outcome = await releaseHold(scope, held, 'nothing needs it any more');
  if (outcome.is !== 'held' || held.hold.reason !== 'twin') return undefined;
  if (outcome.briefly) return requeueAfter(SHORTLY, outcome.reason);
  const recorder = recorderFor(scope, persistentVolumes, held.pv.metadata);
  await recorder.warning('VolumeFailedDelete', `The volume stays: ${outcome.reason}`, { single: true });
  return done;
}

/** Returns undefined if it has changed something, so that there may be more to do. */
async function tend(scope: HoldScope, held: BoundHold, now: number): Promise<Result | undefined> {
  switch (nextStep(held, now, await readClusterRestoredAt(scope))) {
    case 'drop-expiry':
      return void (await dropExpiry(scope, held));
    case 'nothing':
      return done;
    case 'relabel':
      return void (await relabel(scope, held));
    case 'keep-for-good':
      return void (await keepForGood(scope, held));
    case 'follow-edit':
      return void (await followEdit(scope, held));
    case 'expire':
      return void (await expire(scope, held, now));
    case 'await-expiry':
      return awaitExpiry(scope, held, now);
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

/** Tends the hold on the PV `name`, whoever placed it. */
export async function reconcileHold(scope: HoldScope, name: string): Promise<Result> {
  for (let steps = 0; steps < MOST_STEPS; steps++) {
    const now = scope.clock.now();
    const outcome = await repairHold(scope, name);
    const result = isBoundHold(outcome) ? await tend(scope, outcome, now) : outcome;
    if (result) return result;
  }
  return requeueAfter(SHORTLY, 'its PV keeps changing');
}
