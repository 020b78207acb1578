import { sidecarsLead } from '../../../lib/adoption/leadership.ts';
import { errorFields } from '../../../lib/errors.ts';
import { findVolumes, VOLUMES_BY_HANDLE } from '../../../lib/hold/twins.ts';
import { readHistory } from '../../../lib/kube/history.ts';
import type { Claim, PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { volumeKey, volumeKeyOf } from '../../../lib/volumes/identity.ts';
import { namesVolume } from '../indexes.ts';
import { volumeName } from '../names.ts';
import { type PendingClaim, readPendingClaim } from '../request/pending-claim.ts';
import { prepareOptions } from '../request/prepare.ts';
import { type History, isUnbound, type Observed, wantsVolume } from './decide.ts';
import { type ProvisionScope, readDriver } from './scope.ts';
import { isSidecarsPvFor, readSidecarTrace, readSidecarWork, wasEverSaved } from './sidecar-trace.ts';
import type { Creating, Discarding, ProvisionOptions, ProvisionState, Saving } from './state.ts';

type Facts = Omit<Observed, 'now' | 'state'>;

async function readClaim(scope: ProvisionScope): Promise<Facts> {
  const claim = await scope.kube.get(claims, scope.request);
  return { claim, pending: await readPendingClaim(scope, claim) };
}

async function beforeAnyCall(scope: ProvisionScope): Promise<Facts> {
  // The PV is read before the claim. Nobody else saves a PV while this worker has the lease, and an earlier PV goes only
  // after its claim was bound or deleted. So no PV, and then an unbound claim, show that the claim has never had one.
  const name = volumeName(scope.request.uid, scope.driverSettings);
  const { object: namesake, resourceVersion } = await scope.kube.getWithVersion(persistentVolumes, { name });
  return { namesake, resourceVersion, ...(await readClaim(scope)) };
}

/** A correction that cannot be used yet, such as a class with a bad parameter, leaves the old request in place. */
async function readCorrection(
  scope: ProvisionScope,
  claim: Claim,
  pending: PendingClaim,
): Promise<ProvisionOptions | undefined> {
  try {
    return await prepareOptions(scope, claim, pending, await readDriver(scope));
  } catch (error) {
    scope.log.info(errorFields(error), 'the changed class or node gives no request yet');
    return undefined;
  }
}

/**
 * Looks for a PV that the entry knows nothing of: a sidecar's, or one that a restore has made the ledger forget. A first
 * request names the volume and the PV alike, so a PV of that name for this claim has its volume.
 */
async function readUnknownPv(scope: ProvisionScope, state: Creating): Promise<Facts> {
  const { name } = state.pv.metadata;
  if (!(scope.sidecarsLed || state.restored) || state.request.name !== name) return {};
  const isIts = (pv: PersistentVolume | undefined): boolean => pv?.spec.claimRef?.uid === scope.claimKey.uid;
  const { object, resourceVersion } = await scope.kube.getWithVersion(persistentVolumes, { name });
  if (isIts(object)) return { hasPv: true };
  const mayHaveBeenUsed = !isUnbound(await scope.kube.get(claims, scope.claimKey));
  const history = mayHaveBeenUsed ? await historyOf(scope, name, state, isIts) : undefined;
  const trace = history === 'unknown' ? await readSidecarTrace(scope) : undefined;
  // The volume went with the sidecar's PV, or a user kept it. Repeating the request would at best make it again.
  if (trace === 'saved' && state.inherited) return { resourceVersion, history: 'removed' };
  return { resourceVersion, history: trace === 'left-alone' ? 'never-existed' : history };
}

/** The EBS CSI driver leaves encryption out of a copy. To EC2 that is another request, so the driver takes a new token. */
function mayHaveEncryptedCopy({ driverSettings }: ProvisionScope, { inherited, request }: Creating): boolean {
  const encrypts = Object.keys(request.parameters ?? {}).some((key) => /^(encrypted|kmskeyid)$/i.test(key));
  return driverSettings.native && !inherited && encrypts && 'volume' in (request.source ?? {});
}

/**
 * For a request that is only searched for, a PV of its name may have another volume. All that counts is a time at which
 * there was no PV yet.
 */
async function readAbsence({ kube, claimKey }: ProvisionScope, { pv }: Creating): Promise<Facts> {
  const { object, resourceVersion } = await kube.getWithVersion(persistentVolumes, { name: pv.metadata.name });
  return !object && isUnbound(await kube.get(claims, claimKey)) ? { resourceVersion } : {};
}

async function whileCreating(scope: ProvisionScope, state: Creating): Promise<Facts> {
  const sidecarDiffers = scope.sidecarsLed && mayHaveEncryptedCopy(scope, state);
  const read = state.request.findOnlyFrom ? readAbsence : readUnknownPv;
  const sidecars = { ...(await read(scope, state)), sidecarDiffers };
  if (state.superseded) return { ...sidecars, handingOver: scope.request.uid === scope.claimKey.uid };
  const { claim, pending } = await readClaim(scope);
  const changed = claim && wantsVolume(claim) && pending && pending.fingerprint !== state.fingerprint;
  return { ...sidecars, claim, pending, corrected: changed ? await readCorrection(scope, claim, pending) : undefined };
}

async function historyOf(
  scope: ProvisionScope,
  name: string,
  state: ProvisionState,
  isIts: (pv: PersistentVolume) => boolean,
): Promise<History> {
  if (!state.absentAt) return 'unknown';
  const versions = await readHistory(scope, persistentVolumes, name, state.absentAt).catch((error: unknown) => {
    scope.log.warn(errorFields(error), "could not read the PV's history");
    return undefined;
  });
  if (!versions) return 'unknown';
  const last = versions.findLast(isIts);
  if (!last) return 'never-existed';
  const reclaimed = last.status?.phase === 'Released' && last.spec.persistentVolumeReclaimPolicy === 'Delete';
  return reclaimed ? 'reclaimed' : 'removed';
}

/** Whether the PVs all belong to other claims, while this one still waits. A class may give its claims one directory. */
async function areOtherClaims({ kube, claimKey }: ProvisionScope, names: string[]): Promise<boolean> {
  const pvs = await Promise.all(names.map((name) => kube.get(persistentVolumes, { name })));
  const areOthers = pvs.every((pv) => (pv?.spec.claimRef?.uid ?? claimKey.uid) !== claimKey.uid);
  return areOthers && wantsVolume(await kube.get(claims, claimKey));
}

/** An operator may have made a PV by hand, under any name, and the volume must then get no second one. */
async function hasPv(scope: ProvisionScope, state: Saving | Discarding, namesake?: PersistentVolume): Promise<boolean> {
  const key = volumeKey(state.driver, state.handle);
  if (namesake && volumeKeyOf(namesake) === key) return true;
  // A driver can answer with a volume that is older than the request, so before a deletion every PV is looked at.
  const resourceVersion = state.phase === 'saving' ? state.absentAt : undefined;
  const view = resourceVersion ? { index: VOLUMES_BY_HANDLE.name, key, resourceVersion, names: [] } : undefined;
  const names = await findVolumes(scope, key, view);
  return names.length > 0 && !(state.phase === 'saving' && (await areOtherClaims(scope, names)));
}

async function afterCreation(scope: ProvisionScope, state: Saving | Discarding): Promise<Facts> {
  const name = state.phase === 'saving' ? state.pv.metadata.name : volumeName(scope.claimKey.uid, scope.driverSettings);
  const { object: namesake, resourceVersion } = await scope.kube.getWithVersion(persistentVolumes, { name });
  if (await hasPv(scope, state, namesake)) return { hasPv: true, namesake };
  const { claim, pending } = await readClaim(scope);
  const mayHaveBeenUsed = !isUnbound(claim) && (!state.superseded || scope.sidecarsLed);
  const isIts = (pv: PersistentVolume): boolean => namesVolume(pv, state.driver, state.handle);
  const history = mayHaveBeenUsed ? await historyOf(scope, name, state, isIts) : undefined;
  const isDisproved = history === 'unknown' && isSidecarsPvFor(namesake, scope.claimKey.uid);
  return { claim, pending, namesake, resourceVersion, history: isDisproved ? 'never-existed' : history };
}

function readFacts(scope: ProvisionScope): Facts | Promise<Facts> {
  const { state } = scope.lease;
  switch (state?.phase) {
    case 'creating':
      return whileCreating(scope, state);
    case 'saving':
      return afterCreation(scope, state);
    case 'saved':
      return {};
    case 'discarding':
      return state.quietAt > scope.clock.now() ? {} : afterCreation(scope, state);
    default:
      return beforeAnyCall(scope);
  }
}

/** A claim never becomes unbound again. So if it has had a PV from a sidecar, the reads that follow this one show that. */
async function isAbandonedBesideSidecars(scope: ProvisionScope): Promise<boolean> {
  const { state } = scope.lease;
  const involved = sidecarsLead(scope.driverGate) || (state?.phase === 'creating' && state.leftToSidecarUntil);
  const mayCall = state?.phase === 'creating' || state?.phase === 'discarding';
  return Boolean(involved) && mayCall && !isUnbound(await scope.kube.get(claims, scope.claimKey));
}

/** A save by a sidecar, or under an earlier entry, is one that this entry knows nothing of. */
async function mayHaveBeenSavedByAnother(scope: ProvisionScope): Promise<boolean> {
  return (scope.sidecarsLed && (await readSidecarTrace(scope)) !== 'left-alone') || wasEverSaved(scope);
}

/** Reads what the next step depends on. Only what is read under the lease may lead to a call. */
export async function observe(scope: ProvisionScope): Promise<Observed> {
  // The time is taken first: a save that cannot land after it is seen by the reads that follow.
  const now = scope.clock.now();
  const { state } = scope.lease;
  const isAbandoned = await isAbandonedBesideSidecars(scope);
  const facts = await readFacts(scope);
  const abandoned = isAbandoned && !facts.hasPv ? await readSidecarWork(scope) : undefined;
  const certain = state && 'quietAt' in state && state.quietAt === 0;
  const inDoubt = certain && facts.history === 'unknown' && (await mayHaveBeenSavedByAnother(scope));
  return { now, state: inDoubt ? { ...state, quietAt: now } : state, ...facts, abandoned };
}
