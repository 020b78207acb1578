import { SECOND } from '../../../lib/clock.ts';
import { isHeld } from '../../../lib/hold/names.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { isPlaceholder } from './listed.ts';
import { annotationOf, handleOf, policyOf, type Wishes } from './wishes.ts';

/** Two workers' clocks differ by less than this. */
const CLOCK_TOLERANCE = 2 * SECOND;
/** An expiry that Stowage reaches later than this has met an outage. */
const LATE = 10 * SECOND + CLOCK_TOLERANCE;

const ITS_TIME = 'its time';

export const hasTrashFinalizer = (object): boolean =>
  Boolean(object?.metadata.finalizers?.includes('stowage.dev/trash'));

export const showsCover = (claim): boolean => hasTrashFinalizer(claim) && Boolean(annotationOf(claim, 'covered-for'));
const shownExpiry = (pv) => Date.parse(isHeld(pv) && annotationOf(pv, 'expires'));

/** No covered volume goes before its time in the trash, unless it is purged. Every claim is granted `keepMs`. */
export class KeptTime {
  /** What has become of volumes, in the words of the docs. */
  seen = new Set<string>();
  #world;
  #wishes: Wishes;
  #keepMs: number;
  #isSuspended = false;
  /** Volumes whose claim has shown that they are covered. They stay so, whatever becomes of that claim. */
  #covered = new Set<string>();
  /** By handle and then by reason, the time until which the volume must stay. */
  #promised = new Map<string, Map<string, number>>();

  constructor(world, wishes: Wishes, keepMs: number) {
    this.#world = world;
    this.#wishes = wishes;
    this.#keepMs = keepMs;
    world.api.watchers.push(({ plural, before, after }) => {
      if (plural === claims.plural && !isPlaceholder(after ?? before)) this.#followClaim(before, after);
      if (plural === persistentVolumes.plural && after) this.#followVolume(before, after);
    });
    world.driver.watchers.push(({ method, volume }) => method === 'delete' && this.#judge(volume.handle));
  }

  /** Stowage could not work from `start` until now. Tenants get the keep time to restore what came due meanwhile. */
  outageEnds(start: number) {
    const { api, scheduler } = this.#world;
    for (const pv of api.all(persistentVolumes)) {
      if (shownExpiry(pv) > start + CLOCK_TOLERANCE && shownExpiry(pv) < scheduler.now - LATE)
        this.#promise(pv, 'its time after an outage', scheduler.now + this.#keepMs);
    }
  }

  /** An uninstall takes the cover away. What is in the trash by then stays promised. */
  suspendCover(isSuspended: boolean) {
    this.#isSuspended = isSuspended;
    this.#covered.clear();
  }

  #promise(pv, reason: string, time: number) {
    const times = this.#promised.get(handleOf(pv)) ?? new Map();
    this.#promised.set(handleOf(pv), times.set(reason, Math.max(times.get(reason) ?? 0, time)));
  }

  #followClaim(before, after) {
    const { api, scheduler } = this.#world;
    const claim = after ?? before;
    const pv = api.find(persistentVolumes, { name: claim.spec.volumeName });
    if (pv?.spec.claimRef?.uid !== claim.metadata.uid || claim.status.phase !== 'Bound') return;
    if (before.status.phase !== 'Bound' && this.#promised.delete(handleOf(pv))) this.seen.add('restored');
    if (this.#isSuspended) return;
    if (showsCover(claim) && !showsCover(before) && policyOf(pv) === 'Delete') this.#covered.add(handleOf(pv));
    const isDeleted = !before.metadata.deletionTimestamp && (!after || after.metadata.deletionTimestamp);
    if (isDeleted && ((hasTrashFinalizer(claim) && policyOf(pv) === 'Delete') || this.#covered.has(handleOf(pv))))
      this.#promise(pv, ITS_TIME, scheduler.now + this.#keepMs);
  }

  #followVolume(before, pv) {
    if (isHeld(pv)) this.seen.add(before ? `held for ${annotationOf(pv, 'held-for')}` : 'written anew');
    const isPurged = before && isHeld(before) && !isHeld(pv) && this.#wishes.isPurged(pv);
    if (isPurged && policyOf(pv) === 'Delete' && this.#promised.delete(handleOf(pv))) this.seen.add('purged');
    if (policyOf(pv) === 'Retain' && !isHeld(pv)) this.#leaveToUser(pv);
    if (shownExpiry(pv)) this.#promise(pv, 'the time that its PV showed', shownExpiry(pv));
  }

  /** Retain keeps the volume in the trash's place. If its user goes back to Delete, only Stowage honours a cover. */
  #leaveToUser(pv) {
    const times = this.#promised.get(handleOf(pv));
    const staysCovered = this.#covered.has(handleOf(pv)) && !this.#world.sidecarServes;
    for (const reason of times?.keys() ?? []) if (reason !== ITS_TIME || !staysCovered) times.delete(reason);
  }

  #judge(handle: string) {
    const { api, scheduler } = this.#world;
    const pvs = api.all(persistentVolumes).filter((pv) => handleOf(pv) === handle);
    const isPurged = pvs.some((pv) => this.#wishes.isPurged(pv));
    if (this.#promised.has(handle)) this.seen.add(isPurged ? 'purged' : 'expired');
    for (const [reason, time] of isPurged ? [] : (this.#promised.get(handle) ?? [])) {
      const early = time - scheduler.now;
      if (early > CLOCK_TOLERANCE) this.#world.violate(`trash: ${handle} was deleted ${early} ms before ${reason}`);
    }
  }
}
