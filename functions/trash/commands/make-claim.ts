import { SECOND } from '../../../lib/clock.ts';
import { errorMessage, InputError, ignoring } from '../../../lib/errors.ts';
import { claimNameOf } from '../../../lib/hold/placeholder.ts';
import { claimSpecFor } from '../../../lib/hold/saved-claim.ts';
import type { Kube, ObjectName } from '../../../lib/kube/client.ts';
import { isAlreadyExists, isConflict, isForbidden, isNotFound } from '../../../lib/kube/errors.ts';
import { type Claim, type Draft, isTerminating } from '../../../lib/kube/objects.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import { viewName } from '../../../lib/runtime/view.ts';
import { poll } from '../../../lib/until.ts';
import type { HeldVolume } from '../hold/observe.ts';
import { RESTORED_FROM } from '../names.ts';
import { namesVolume } from '../restore/bind.ts';
import { describeRefusal } from '../restore/checks.ts';
import { commandOn, REPLACED_BY } from './list.ts';
import { ensureRoom, type PendingUsage } from './quota-room.ts';
import { describeReplaced, putAside, type Replaced, type Restorer } from './replace.ts';
import { POLL, TIMEOUT } from './with-hold.ts';

export interface Destination {
  namespace?: string;
  name?: string;
  replace?: boolean;
  /** The user named the PV, so there is no question which volume is meant. */
  byPv?: boolean;
  /** Set when `--replace` has failed to restore this PV, and the claim that it deleted is being brought back. */
  putBackFor?: string;
  growth?: PendingUsage;
}

export interface Restored {
  restored: true;
  pv: string;
  namespace: string;
  claim: string;
  /** The PVs of the claims that were put in the trash to make room, and the pods that had to stop. */
  replaced: string[];
  evicted: string[];
}

/** A controller may make its claim again each time that the name is free. */
const MOST_REPLACEMENTS = 5;

/** On a claim that was put back: the PV that failed to replace it, and may try again. */
const PUT_BACK_FOR = 'stowage.dev/put-back-for';

/**
 * Annotations by which Helm, Argo CD and kubectl own a claim. A claim that is restored under another name drops them,
 * or it would be pruned.
 */
const OF_MANIFEST = /^(meta\.helm\.sh\/|argocd\.argoproj\.io\/tracking-id$|kubectl\.kubernetes\.io\/last-applied)/;

export function emptyReport({ pv, hold }: HeldVolume, into: Destination): Restored {
  const { namespace = hold.claim.metadata.namespace, name = hold.claim.metadata.name } = into;
  return { restored: true, pv: pv.metadata.name, namespace, claim: name, replaced: [], evicted: [] };
}

/**
 * The claim as it was, so that its manifest applies again, with the classes that its volume really has. A change that had
 * not finished when the claim was deleted is not asked for again.
 */
export function restoredClaim(
  { hold: { claim }, pv }: HeldVolume,
  { namespace, claim: name }: Restored,
  { putBackFor }: Destination,
): Draft<Claim> {
  const { labels } = claim.metadata;
  const isSame = namespace === claim.metadata.namespace && name === claim.metadata.name;
  const annotations = Object.fromEntries(
    Object.entries(claim.metadata.annotations ?? {}).filter(
      ([key]) => ![REPLACED_BY, PUT_BACK_FOR].includes(key) && (isSame || !OF_MANIFEST.test(key)),
    ),
  );
  if (putBackFor) annotations[PUT_BACK_FOR] = putBackFor;
  const { volumeName, storageClassName, volumeAttributesClassName } = claimSpecFor(pv);
  return {
    metadata: { namespace, name, labels, annotations },
    spec: { ...claim.spec, volumeName, storageClassName, volumeAttributesClassName },
  };
}

/**
 * Creates the claim, and gives up ownership of all its fields but `volumeName`. Helm and Argo CD could not change a
 * field that Stowage managed.
 */
async function createUnowned(kube: Kube, draft: Draft<Claim>): Promise<Claim> {
  const claim = await kube.create(claims, draft);
  const fieldsV1 = { 'f:spec': { 'f:volumeName': {} } };
  const owned = { manager: 'stowage', operation: 'Update', apiVersion: 'v1', fieldsType: 'FieldsV1', fieldsV1 };
  return (await kube.update(claims, claim, () => ({ metadata: { managedFields: [owned] } }))) ?? claim;
}

/** A quota may count a claim that has just been replaced for a moment longer. */
async function createWhenQuotaAllows({ kube, clock }: Restorer, draft: Draft<Claim>): Promise<Claim> {
  const claim = await poll(clock, 15 * SECOND, () => createUnowned(kube, draft).catch(ignoring(isForbidden)));
  return claim ?? createUnowned(kube, draft);
}

/** Resolves once the claim is Bound, or with what `readRefusal` finds first. */
export async function awaitBound(
  { kube, clock }: Pick<Restorer, 'kube' | 'clock'>,
  { metadata }: Claim,
  readRefusal?: () => Promise<Error | undefined>,
): Promise<Error | undefined> {
  const deadline = clock.now() + TIMEOUT;
  let live: Claim | undefined;
  for (let pause = POLL; clock.now() < deadline; pause = Math.min(2 * pause, 2 * SECOND)) {
    await clock.sleep(pause);
    live = await kube.get(claims, metadata);
    if (live?.status?.phase === 'Bound') return undefined;
    const refusal = await readRefusal?.();
    if (refusal) return refusal;
  }
  const next = live?.metadata.annotations?.[RESTORED_FROM]
    ? 'Run this again, or'
    : 'Stowage has not given it its volume, and may be down. It will once it is up. To see what the claim waits for';
  throw new Error(
    `the claim ${viewName(metadata)} is made, but not yet Bound. ${next}: stowage explain pvc/${metadata.name} -n ${metadata.namespace}`,
  );
}

/** Reads the claim that now has the name. If that is still the deleted claim, this waits a moment for it to go. */
async function readNamesake(
  { kube, clock }: Restorer,
  deletedUid: string,
  name: ObjectName,
): Promise<Claim | undefined> {
  const found = await poll(clock, TIMEOUT, async () => {
    const claim = await kube.get(claims, name);
    return claim?.metadata.uid === deletedUid && isTerminating(claim) ? undefined : { claim };
  });
  if (found) return found.claim;
  throw new Error(
    `the deleted claim ${viewName(name)} has not gone. See stowage explain pvc/${name.name} -n ${name.namespace}`,
  );
}

/** The command that restores the volume under the claim's name. */
function commandFor(held: HeldVolume, { metadata: { namespace, name } }: Claim): string {
  const old = held.hold.claim.metadata;
  const moved = namespace === old.namespace ? '' : ` --to-namespace ${namespace}`;
  const renamed = name === old.name ? '' : ` --name ${name}`;
  return commandOn('restore', held) + moved + renamed;
}

/** Whether a claim that has the name already can be given the PV. Throws if it is in the way and may not be replaced. */
async function canTake(restorer: Restorer, held: HeldVolume, claim: Claim, into: Destination): Promise<boolean> {
  const namesIt = namesVolume(claim, held.pv);
  const mismatch = namesIt ? await restorer.whyIncompatible(claim) : undefined;
  if (namesIt && !mismatch) return true;
  const { annotations = {} } = claim.metadata;
  const isRestored = annotations[RESTORED_FROM] !== undefined && annotations[PUT_BACK_FOR] !== held.pv.metadata.name;
  // Otherwise the same command, run again, would swap the restored volume for the one that it replaced.
  if (isRestored && !isTerminating(claim) && !into.byPv) {
    throw new InputError(
      `the claim ${viewName(claim.metadata)} has been restored already. To give it this volume instead: ${commandFor(held, claim)} --replace`,
    );
  }
  if (into.replace) return false;
  throw new InputError(
    `the claim ${viewName(claim.metadata)} exists. ${mismatch ? `${describeRefusal(held, mismatch)}. ` : ''}` +
      'Add --replace to put that claim in the trash and restart its pods, or restore under another name with --name NAME',
  );
}

/**
 * Returns the claim that is to get the PV: one that names it already, or else a new one. A controller, or another run of
 * this command, may take the name at any moment, so each claim that is found there is judged anew.
 */
export async function findOrCreate(
  scope: Restorer,
  held: HeldVolume,
  draft: Draft<Claim>,
  into: Destination,
  report: Restored,
): Promise<{ claim: Claim; isNew: boolean }> {
  let { growth } = into;
  const attempt = async (): Promise<{ claim: Claim; isNew: boolean }> => {
    const existing = await readNamesake(scope, held.hold.claim.metadata.uid, draft.metadata);
    if (!existing) return { claim: await createUnowned(scope.kube, draft), isNew: true };
    if (await canTake(scope, held, existing, into)) return { claim: existing, isNew: false };
    if (!isTerminating(existing)) await ensureRoom(scope.kube, draft, existing, growth);
    // The claim has now been added to `growth`, and a retry must not add it again.
    growth = undefined;
    report.evicted.push(...(await putAside(scope, existing, held)));
    if (existing.spec.volumeName) report.replaced.push(existing.spec.volumeName);
    return { claim: await createWhenQuotaAllows(scope, draft), isNew: true };
  };
  for (let replacements = 1; ; replacements++) {
    try {
      return await attempt();
    } catch (error) {
      const lostRace = isAlreadyExists(error) || isConflict(error) || isNotFound(error);
      if (!lostRace || replacements === MOST_REPLACEMENTS) throw error;
    }
  }
}

/**
 * After a failed `--replace`, restores the claim that it deleted, and then throws `cause`. `restoreAside` returns
 * undefined for a PV that is not in the trash.
 */
export async function putBack(
  { replaced: [pvName] }: Restored,
  cause: unknown,
  restoreAside: (pvName: string) => Promise<Restored | undefined>,
): Promise<never> {
  if (!pvName) throw cause;
  const outcome = await restoreAside(pvName).then(
    (restored) => restored && 'has been put back',
    (error: unknown) => `is in the trash as ${pvName}, and could not be put back: ${errorMessage(error)}`,
  );
  throw outcome ? new InputError(`${errorMessage(cause)}. The claim that it was to replace ${outcome}`) : cause;
}

export function describeRestored({ hold }: HeldVolume, restored: Restored, replaced: Replaced[]): string {
  const { pv, namespace, claim, evicted } = restored;
  return [
    `The claim ${namespace}/${claim} is Bound to ${pv}, which was that of ${claimNameOf(hold)}.`,
    ...replaced.map(describeReplaced),
    ...(evicted.length > 0 ? [`The pod ${listNames(evicted)} was evicted.`] : []),
  ].join(' ');
}
