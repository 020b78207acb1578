import { isHeld } from '../../../lib/hold/names.ts';
import { claims, persistentVolumes, volumeAttachments } from '../../../lib/kube/resources.ts';

const VOLUME_FINALIZER = 'external-provisioner.volume.kubernetes.io/finalizer';
const BEARING_ON_VOLUMES = [claims, persistentVolumes, volumeAttachments].map(({ plural }) => plural);

export const policyOf = (pv) => pv.spec.persistentVolumeReclaimPolicy;
export const handleOf = (pv) => pv.spec.csi?.volumeHandle;
export const annotationOf = (object, name: string) => object?.metadata.annotations?.[`stowage.dev/${name}`];
/** A command does what its user asks. */
export const isUser = (actor: string): boolean => actor === 'user' || actor === 'cli';

/** What users have done to the PV of one name. It outlasts a hold, in which Stowage may write the PV anew. */
interface Past {
  /** The last claim of a user's that it was given to. */
  claimRef?: { namespace: string; name: string; uid?: string };
  /** A user created it. */
  restored?: boolean;
  /** A user wrote an old claim's UID into it, so Kubernetes releases it though no claim was deleted. */
  awaitsClaim?: boolean;
  /** Stowage wrote it for a retained volume. */
  resurrected?: boolean;
  /** A user has asked to purge it since it last had a claim. */
  purged?: boolean;
  /** The policy with which Stowage removed it during a hold. */
  rewrittenFrom?: string;
}

/** Which volumes the users want, judged only by what they did. What Stowage writes cannot change a user's wish. */
export class Wishes {
  /** Volumes whose PV went while its policy was Retain. */
  retained = new Set<string>();
  /** Volumes whose PV a user deleted while it lacked the provisioner's finalizer by a user's doing. They may stay. */
  abandoned = new Set<string>();
  /** Volumes that two PVs have named at once. */
  shared = new Set<string>();
  #world;
  #pasts = new Map<string, Past>();
  /** Volumes whose PV has been under Retain, or has lost the provisioner's finalizer to a user. */
  #everUnguarded = new Set<string>();
  /** Volumes that a user kept by removing one PV under Retain, while the others showed that Stowage had seen it. */
  #keptByTwin = new Set<string>();
  /** The purges that are running, each as a test of a held PV. */
  #purges = new Set<(pv) => boolean>();
  /** Volumes that users have let go of at some time, by releasing a PV whose policy was Delete. */
  #released = new Set<string>();
  /** By handle, the time from which there has always been a reason to keep the volume. */
  #wantedSince = new Map<string, number>();

  constructor(world) {
    this.#world = world;
    world.api.watchers.push((change) => {
      if (change.plural === persistentVolumes.plural) this.#follow(change);
      if (BEARING_ON_VOLUMES.includes(change.plural)) this.#review();
    });
  }

  isRestored(pv): boolean {
    return Boolean(this.#pastOf(pv).restored);
  }

  isPurged(pv): boolean {
    return Boolean(this.#pastOf(pv).purged);
  }

  /** Runs a command by which a user gives up the held PVs that pass `isMeant`. */
  async purging(isMeant: (pv) => boolean, command: () => Promise<unknown>) {
    this.#purges.add(isMeant);
    this.#review();
    return command().finally(() => this.#purges.delete(isMeant));
  }

  reasonToKeep(handle: string): string | undefined {
    const pvs = this.#pvsOf(handle);
    if (pvs.length === 0) return this.retained.has(handle) ? 'its user chose Retain' : undefined;
    const byTwin = this.#keptByTwin.has(handle) && !pvs.some((pv) => this.isPurged(pv));
    return (
      pvs.map((pv) => this.#reasonIn(pv)).find(Boolean) ?? (byTwin ? 'its user chose Retain for a twin' : undefined)
    );
  }

  /** A user's rescue comes too late for a worker that had already begun, at `time`, and found the volume unwanted. */
  reasonToKeepSince(handle: string, time: number): string | undefined {
    const rescued = this.#released.has(handle) && this.#wantedSince.get(handle) >= time;
    return rescued ? undefined : this.reasonToKeep(handle);
  }

  #review() {
    const { api, driver, scheduler } = this.#world;
    for (const isMeant of this.#purges) {
      for (const pv of api.all(persistentVolumes)) if (isHeld(pv) && isMeant(pv)) this.#pastOf(pv).purged = true;
    }
    for (const handle of driver.volumes.keys()) {
      if (!this.reasonToKeep(handle)) this.#wantedSince.delete(handle);
      else if (!this.#wantedSince.has(handle)) this.#wantedSince.set(handle, scheduler.now);
    }
  }

  /** A placeholder is Stowage's, so a PV that is Bound to one is no more wanted than one that is Released. */
  #reasonIn(pv): string | undefined {
    const { api } = this.#world;
    const { name } = pv.metadata;
    const past = this.#pastOf(pv);
    if (past.resurrected) return 'its user chose Retain, and Stowage wrote its PV again';
    if (!isHeld(pv) && pv.status.phase !== 'Released') return `the PV ${name} is ${pv.status.phase}`;
    if (policyOf(pv) !== 'Delete') return `the PV ${name} says ${policyOf(pv)}`;
    if (api.all(volumeAttachments).some(({ spec }) => spec.source.persistentVolumeName === name))
      return 'it is attached';
    const claim = past.claimRef && api.find(claims, { ...past.claimRef, uid: undefined });
    if (claim?.spec.volumeName === name && !this.#world.sidecarServes)
      return `the claim ${claim.metadata.name} still names its PV`;
    if (past.awaitsClaim && !past.purged) return `the PV ${name} was restored, and its claim may yet follow`;
    if (!isHeld(pv)) this.#released.add(handleOf(pv));
    return undefined;
  }

  #pastOf({ metadata: { name } }): Past {
    if (!this.#pasts.has(name)) this.#pasts.set(name, {});
    return this.#pasts.get(name);
  }

  #pvsOf(handle: string) {
    return this.#world.api.all(persistentVolumes).filter((pv) => handleOf(pv) === handle);
  }

  #created(pv, actor: string) {
    const handle = handleOf(pv);
    if (this.#pvsOf(handle).length > 1) this.shared.add(handle);
    if (actor === 'user') {
      this.#pasts.set(pv.metadata.name, { restored: true });
      this.retained.delete(handle);
      this.#keptByTwin.delete(handle);
    } else if (!isHeld(pv)) this.#pasts.set(pv.metadata.name, { resurrected: this.retained.has(handle) });
  }

  #followPolicy(before, pv, actor: string) {
    const past = this.#pastOf(pv);
    const previous = before ? policyOf(before) : past.rewrittenFrom;
    if (!previous || previous === policyOf(pv)) return;
    if (isUser(actor)) past.resurrected = false;
    else if (previous === 'Retain')
      this.#world.violate(`in use: ${actor} took Retain from the PV ${pv.metadata.name}, which its user chose`);
  }

  #followClaim(before, pv, actor: string) {
    const past = this.#pastOf(pv);
    const { claimRef } = pv.spec;
    if (isHeld(pv)) return;
    past.claimRef = claimRef;
    if (actor === 'user' && claimRef?.uid !== before?.spec.claimRef?.uid)
      Object.assign(past, { awaitsClaim: Boolean(claimRef?.uid), purged: false });
    if (claimRef?.uid && this.#world.api.find(claims, claimRef)) past.awaitsClaim = past.purged = false;
  }

  #removed(pv, actor: string) {
    const handle = handleOf(pv);
    if (isHeld(pv) && !isUser(actor)) this.#pastOf(pv).rewrittenFrom = policyOf(pv);
    else if (policyOf(pv) === 'Retain') {
      this.retained.add(handle);
      const twins = this.#pvsOf(handle);
      if (
        twins.length > 0 &&
        twins.every((twin) => annotationOf(twin, 'kept-for')?.split(',').includes(pv.metadata.name))
      )
        this.#keptByTwin.add(handle);
    }
  }

  #follow({ before, after, actor }) {
    const pv = after ?? before;
    const handle = handleOf(pv);
    if (!before) this.#created(pv, actor);
    this.#followPolicy(before, pv, actor);
    this.#followClaim(before, pv, actor);
    const guarded = pv.metadata.finalizers?.includes(VOLUME_FINALIZER);
    if (
      policyOf(pv) === 'Retain' ||
      (isUser(actor) && !guarded && before?.metadata.finalizers?.includes(VOLUME_FINALIZER))
    )
      this.#everUnguarded.add(handle);
    if (!after) this.#removed(pv, actor);
    // A terminating PV takes no new finalizer, so a return to Delete counts only if Stowage saw it before the deletion.
    const isGoing = !after || after.metadata.deletionTimestamp;
    if (isGoing && isUser(actor) && this.#everUnguarded.has(handle) && !guarded && policyOf(pv) === 'Delete')
      this.abandoned.add(handle);
  }
}
