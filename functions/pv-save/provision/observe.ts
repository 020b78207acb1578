import { errorFields } from '../../../lib/errors.ts';
import { findVolumes, VOLUMES_BY_HANDLE } from '../../../lib/hold/twins.ts';
import { readHistory } from '../../../lib/kube/history.ts';
import type { Claim, PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { volumeKey, volumeKeyOf } from '../../../lib/volumes/identity.ts';
import { namesVolume } from '../indexes.ts';
import { volumeName } from '../names.ts';
import { type PendingClaim, prepareOptions, readPendingClaim } from '../request/prepare.ts';
import { type History, isUnbound, type Observed, wantsVolume } from './decide.ts';
import { listClaimEvents, type ProvisionScope, readDriver } from './scope.ts';
import {
  isAbandonedBesideSidecars,
  isSidecarsPvFor,
  readSidecarTrace,
  readSidecarWork,
  sidecarMayDiffer,
} from './sidecar.ts';
import type { Creating, Discarding, ProvisionOptions, ProvisionState, Saving } from './state.ts';
import { pvMayBeCreatedUntil } from './state.ts';

type Facts = Omit<Observed, 'now' | 'state'>;

async function readClaim(scope: ProvisionScope): Promise<Facts> {
  const claim = await scope.kube.get(claims, scope.request);
  return { claim, pending: await readPendingClaim(scope, claim) };
}

async function beforeAnyCall(scope: ProvisionScope): Promise<Facts> {
  // The PV is read before the claim. Nobody else saves a PV while this worker has the lease, and an earlier PV goes
  // only after its claim was bound or deleted. So no PV, and then an unbound claim, show that the claim has never had
  // one.
  const name = volumeName(scope.request.uid, scope.driverSettings);
  const { object: pvWithSameName, resourceVersion } = await scope.kube.getWithVersion(persistentVolumes, { name });
  return { pvWithSameName, resourceVersion, ...(await readClaim(scope)) };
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
 * Looks for a PV that the entry knows nothing of: a sidecar's, or one that a restore has made the ledger forget. A
 * first request names the volume and the PV alike, so a PV of that name for this claim has its volume.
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

/**
 * For a request whose volume is only searched for, a PV with its name may lead to another volume, and proves nothing.
 * This reads only a resourceVersion at which there was no PV, from which the history can later be read.
 */
async function readAbsence({ kube, claimKey }: ProvisionScope, { pv }: Creating): Promise<Facts> {
  const { object, resourceVersion } = await kube.getWithVersion(persistentVolumes, { name: pv.metadata.name });
  return !object && isUnbound(await kube.get(claims, claimKey)) ? { resourceVersion } : {};
}

async function whileCreating(scope: ProvisionScope, state: Creating): Promise<Facts> {
  const sidecarDiffers = sidecarMayDiffer(scope, state);
  const read = state.request.findOnlyFrom ? readAbsence : readUnknownPv;
  const sidecars = { ...(await read(scope, state)), sidecarDiffers };
  if (state.superseded) return { ...sidecars, superseding: scope.request.uid === scope.claimKey.uid };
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

/**
 * Whether the PVs all belong to other claims, while this one still waits. A class may give all its claims one
 * directory.
 */
async function areOtherClaims({ kube, claimKey }: ProvisionScope, names: string[]): Promise<boolean> {
  const pvs = await Promise.all(names.map((name) => kube.get(persistentVolumes, { name })));
  const areOthers = pvs.every((pv) => (pv?.spec.claimRef?.uid ?? claimKey.uid) !== claimKey.uid);
  return areOthers && wantsVolume(await kube.get(claims, claimKey));
}

/** An operator may have made a PV by hand, under any name, and the volume must then get no second one. */
async function hasPv(
  scope: ProvisionScope,
  state: Saving | Discarding,
  pvWithSameName?: PersistentVolume,
): Promise<boolean> {
  const key = volumeKey(state.driver, state.handle);
  if (pvWithSameName && volumeKeyOf(pvWithSameName) === key) return true;
  // A driver can answer with a volume that is older than the request, so before a deletion every PV is looked at.
  const resourceVersion = state.phase === 'saving' ? state.absentAt : undefined;
  const view = resourceVersion ? { index: VOLUMES_BY_HANDLE.name, key, resourceVersion, names: [] } : undefined;
  const names = await findVolumes(scope, key, view);
  return names.length > 0 && !(state.phase === 'saving' && (await areOtherClaims(scope, names)));
}

async function afterCreation(scope: ProvisionScope, state: Saving | Discarding): Promise<Facts> {
  const name = state.phase === 'saving' ? state.pv.metadata.name : volumeName(scope.claimKey.uid, scope.driverSettings);
  const { object: pvWithSameName, resourceVersion } = await scope.kube.getWithVersion(persistentVolumes, { name });
  if (await hasPv(scope, state, pvWithSameName)) return { hasPv: true, pvWithSameName };
  const { claim, pending } = await readClaim(scope);
  const mayHaveBeenUsed = !isUnbound(claim) && (!state.superseded || scope.sidecarsLed);
  const isIts = (pv: PersistentVolume): boolean => namesVolume(pv, state.driver, state.handle);
  const history = mayHaveBeenUsed ? await historyOf(scope, name, state, isIts) : undefined;
  const isDisproved = history === 'unknown' && isSidecarsPvFor(pvWithSameName, scope.claimKey.uid);
  return { claim, pending, pvWithSameName, resourceVersion, history: isDisproved ? 'never-existed' : history };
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
      return state.lastCreateMayApplyUntil > scope.clock.now() ? {} : afterCreation(scope, state);
    default:
      return beforeAnyCall(scope);
  }
}

/**
 * Whether the claim may have had a PV that its entry knows nothing of. A sidecar may have saved one. Or a worker with a
 * stale view recorded its request, and died before it learnt that another worker had provisioned the claim.
 */
async function mayHaveBeenSavedByAnother(scope: ProvisionScope): Promise<boolean> {
  if (scope.sidecarsLed && (await readSidecarTrace(scope)) !== 'left-alone') return true;
  return (await listClaimEvents(scope)).some(({ reason }) => reason === 'ProvisioningSucceeded');
}

/** Reads, live and under the lease, what the next step depends on. */
export async function observe(scope: ProvisionScope): Promise<Observed> {
  // The time is taken first: a save that cannot land after it is seen by the reads that follow.
  const now = scope.clock.now();
  const { state } = scope.lease;
  const isAbandoned = await isAbandonedBesideSidecars(scope);
  const facts = await readFacts(scope);
  const sidecarWork = isAbandoned && !facts.hasPv ? await readSidecarWork(scope) : undefined;
  const certain = state && 'mayHaveHadPv' in state && !state.mayHaveHadPv;
  const inDoubt = certain && facts.history === 'unknown' && (await mayHaveBeenSavedByAnother(scope));
  return { now, state: inDoubt ? { ...state, ...pvMayBeCreatedUntil(now) } : state, ...facts, sidecarWork };
}
