import { MINUTE } from '../../../lib/clock.ts';
import { isOperator, type TenantScope } from '../../../lib/commands/hooks.ts';
import { isEnabled } from '../../../lib/config/schema.ts';
import { errorMessage, InputError, ignoring } from '../../../lib/errors.ts';
import { isRetained } from '../../../lib/hold/names.ts';
import { claimNameOf } from '../../../lib/hold/placeholder.ts';
import { claimsNamedBy } from '../../../lib/kube/claims.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { isConflict, isNotFound, isRefusal } from '../../../lib/kube/errors.ts';
import { hasFinalizer } from '../../../lib/kube/finalizers.ts';
import { type Claim, isTerminating, type Pod } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes, pods, resourcePath } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import { viewName } from '../../../lib/runtime/view.ts';
import { poll } from '../../../lib/until.ts';
import { finalizeClaim } from '../claim/finalize.ts';
import { FALLBACK_KEEP_TIME, keepTimeText } from '../claim/keep-time.ts';
import { applyTrashPolicy, resolveKeepTime } from '../claim/policy.ts';
import { type HeldVolume, type HoldScope, heldVolumeOf, readHoldObjects } from '../hold/observe.ts';
import { isForTrash, KEEP_DELETED, TRASH_FINALIZER } from '../names.ts';
import { expiryText, heldVolumeFrom, trashedVolumes } from '../published/trashed-volume.ts';
import { REPLACED_BY, replacerOf } from './list.ts';
import { ANSWER_TIMEOUT, awaitAnswer } from './with-hold.ts';

/** A pod gets 30 s to stop by default, and a database often asks for more. */
const POD_STOP_TIMEOUT = 3 * MINUTE;

/** The steps of a restore that differ between a cluster administrator and a tenant. */
export interface Restorer extends Pick<HoldScope, 'kube' | 'clock'> {
  /** Why a claim that already names the PV cannot have it, such as a larger size. */
  whyIncompatible(claim: Claim): Promise<string | undefined>;
  /** Throws unless the claim's volume will be kept, and lengthens a short time where it can. */
  ensureVolumeKept(claim: Claim): Promise<void>;
  /** Does the trash controller's work for a deleted claim that has only one finalizer left. A tenant cannot. */
  finalize?(claim: Claim): Promise<void>;
}

async function readUsers(kube: Kube, { metadata: { namespace, name } }: Claim): Promise<readonly Pod[]> {
  const users = await kube.listAs(pods, { namespace }, (pod) =>
    pod.spec.nodeName && claimsNamedBy(pod).some((each) => each.name === name) && !isTerminating(pod) ? pod : undefined,
  );
  const bare = users.filter(({ metadata }) => !metadata.ownerReferences?.some(({ controller }) => controller));
  if (bare.length === 0) return users;
  const names = listNames(bare.map(({ metadata }) => metadata.name));
  throw new InputError(
    `the pod ${names} uses the claim ${namespace}/${name}, and no controller would make it again. Delete it first`,
  );
}

/** An eviction honours the pod's disruption budget. */
async function evict(kube: Kube, { metadata }: Pod, dryRun: boolean): Promise<void> {
  const { namespace, name, uid } = metadata;
  const deleteOptions = { preconditions: { uid }, dryRun: dryRun ? ['All'] : undefined };
  const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name }, deleteOptions };
  const path = `${resourcePath(pods, metadata)}/eviction`;
  await kube.request({ method: 'POST', path, body }).catch((error: unknown) => {
    if (isNotFound(error) || isConflict(error)) return;
    throw new InputError(
      `the pod ${viewName(metadata)} cannot be evicted: ${errorMessage(error)}. Scale its workload to zero first`,
    );
  });
}

/**
 * Makes sure that the trash will keep the volume of a claim that is about to be replaced, since it may hold data. It is
 * kept for as long as the restored volume was, as far as its namespace and its class allow.
 */
export async function ensureVolumeKept(scope: HoldScope, claim: Claim, keepMs = FALLBACK_KEEP_TIME): Promise<void> {
  const { kube, settings } = scope;
  const named = await kube.get(persistentVolumes, { name: claim.spec.volumeName ?? '' });
  const pv = named?.spec.claimRef?.uid === claim.metadata.uid ? named : undefined;
  if (isTerminating(claim) || (pv && !isForTrash(pv))) return;
  const terms = await resolveKeepTime(scope, claim, pv);
  const asking = { metadata: { annotations: { [KEEP_DELETED]: keepTimeText(keepMs) } } };
  const asked =
    terms.ms >= keepMs
      ? terms
      : await resolveKeepTime(scope, await kube.patch(claims, claim, asking, { dryRun: true }), pv);
  if (asked.ms === 0 || !isEnabled(settings, 'trash')) {
    throw new InputError(
      `the trash is switched off for the claim ${viewName(claim.metadata)}, so replacing it would delete its volume. Delete it yourself, or restore with --name NAME`,
    );
  }
  const current = asked.ms > terms.ms ? await kube.patch(claims, claim, asking) : claim;
  if (!hasFinalizer(current, TRASH_FINALIZER)) await applyTrashPolicy(scope, current, pv, asked);
}

/**
 * Moves a deleted claim's volume to the trash, in case the controller is down. It does nothing if the controller was
 * quicker, or the user lacks the rights.
 */
export async function finalizeIfAllowed(scope: HoldScope, claim: Claim): Promise<void> {
  const pv = await scope.kube.get(persistentVolumes, { name: claim.spec.volumeName ?? '' });
  await finalizeClaim(scope, claim, pv).catch(ignoring(isRefusal));
}

async function awaitGone(scope: Restorer, { metadata }: Claim): Promise<void> {
  const { kube, clock } = scope;
  let dueSince: number | undefined;
  const hasGone = await poll(clock, POD_STOP_TIMEOUT, async () => {
    const claim = await kube.get(claims, metadata);
    if (!claim) return true;
    if (claim.metadata.finalizers?.length !== 1) return false;
    await scope.finalize?.(claim);
    if (scope.finalize || !hasFinalizer(claim, TRASH_FINALIZER)) return false;
    dueSince ??= clock.now();
    if (clock.now() - dueSince < ANSWER_TIMEOUT) return false;
    throw new Error(
      `the claim ${viewName(metadata)} is deleted, and waits for Stowage, which may be down. Run this again once it is up`,
    );
  });
  if (hasGone) return;
  throw new Error(
    `the claim ${viewName(metadata)} is deleted, but has not gone. See stowage explain pvc/${metadata.name} -n ${metadata.namespace}, and run this again`,
  );
}

/** Puts a claim in the trash, and resolves once its name is free. Returns the pods that had to stop for that. */
export async function putAside(scope: Restorer, claim: Claim, { pv }: HeldVolume): Promise<string[]> {
  const { kube } = scope;
  const users = await readUsers(kube, claim);
  await Promise.all(users.map((pod) => evict(kube, pod, true)));
  await scope.ensureVolumeKept(claim);
  await kube.update(claims, claim, () => ({ metadata: { annotations: { [REPLACED_BY]: pv.metadata.name } } }));
  // No new pod can take a claim that is being deleted, so it goes before its pods.
  await kube.delete(claims, claim);
  await Promise.all(users.map((pod) => evict(kube, pod, false)));
  await awaitGone(scope, claim);
  return users.map(({ metadata }) => metadata.name);
}

/** Leaves out each volume that an interrupted `--replace` moved to the trash to make room for another of `holds`. */
export function withoutPutAside(holds: HeldVolume[]): HeldVolume[] {
  const claimOf = new Map(holds.map(({ pv, hold }) => [pv.metadata.name, claimNameOf(hold)]));
  return holds.filter((listed) => claimOf.get(replacerOf(listed) ?? '') !== claimNameOf(listed.hold));
}

/** Whether `--replace` moved this volume to the trash, and the claim of that name now has the volume that replaced it. */
export async function wasReplaced(kube: Kube, listed: HeldVolume): Promise<boolean> {
  const { namespace, name } = listed.hold.claim.metadata;
  const replacer = replacerOf(listed);
  return replacer !== undefined && (await kube.get(claims, { namespace, name }))?.spec.volumeName === replacer;
}

/** What has become of the volume of a claim that `--replace` deleted. */
export interface Replaced {
  pv: string;
  inTrash: boolean;
  expiresAt?: string;
  retained: boolean;
}

export async function readReplaced(scope: TenantScope, namespace: string, name: string): Promise<Replaced> {
  const { kube } = scope;
  const summary = (listed: HeldVolume | undefined, pv = listed?.pv): Replaced => ({
    pv: name,
    inTrash: listed !== undefined,
    expiresAt: listed && expiryText(listed.hold),
    retained: pv !== undefined && isRetained(pv),
  });
  if (isOperator(scope)) {
    const { placeholder, pv } = await readHoldObjects(kube, name);
    return summary(placeholder && heldVolumeOf(placeholder, pv), pv);
  }
  const shown = await awaitAnswer(scope, () => kube.get(trashedVolumes, { namespace, name }));
  return summary(shown && heldVolumeFrom(shown));
}

export function describeReplaced({ pv, inTrash, expiresAt, retained }: Replaced): string {
  const volume = `The volume of the claim that it replaced, ${pv},`;
  if (retained) return `${volume} is kept by its reclaim policy Retain.`;
  if (!inTrash) return `${volume} is not shown in the trash: it has expired already, unless its PV says Retain.`;
  return `${volume} is kept in the trash${expiresAt ? ` until ${expiresAt}, and is then deleted` : ''}.`;
}
