import { storageClassOf } from '../../../lib/kube/claims.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { recorderFor } from '../../../lib/kube/recorder.ts';
import { claims } from '../../../lib/kube/resources.ts';
import type { Entry } from '../../../lib/ledger/entry.ts';
import { advanceMarkNow } from '../../../lib/ledger/mark.ts';
import { removeIdleEntry, withLease } from '../../../lib/runtime/lease.ts';
import { done, failed, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import { awaitedDriver } from '../names.ts';
import { type PendingClaim, readPendingClaim } from '../request/prepare.ts';
import { sourceNameOf } from '../request/source.ts';
import { isUnbound, nextStep, type Step } from './decide.ts';
import { awaitsBinding, confirmFastPath, type FastPath, prepareFastPath } from './fast-path.ts';
import { observe } from './observe.ts';
import { perform } from './perform.ts';
import { type ClaimScope, type ProvisionScope, proceed } from './scope.ts';
import { allowedStep, recordsForSidecars, sidecarsLedSince } from './sidecar.ts';
import { claimKeyOf, type ProvisionState, stateOf, withoutVolume } from './state.ts';

/** A claim and its entry, as they were read before the lease. */
interface FirstReads {
  claim: Claim | undefined;
  stored: Entry<ProvisionState> | undefined;
  /** When those reads began. */
  readAt: number;
}

/**
 * After these steps, a volume that was to be discarded is deleted or has an owner. A backup of the ledger that still
 * has the `discarding` entry must then be known to be out of date.
 */
const ENDS_DISCARDING: Step['do'][] = ['delete-volume', 'forget-volume', 'finish'];

/** Performs the step that the fast path chose, if any. Then observes, decides and performs until a step has a result. */
async function runSteps(scope: ProvisionScope, fastPath: FastPath | undefined): Promise<Result> {
  const isFast = fastPath && (await confirmFastPath(scope, fastPath));
  let result = isFast ? await perform(scope, fastPath.step, fastPath.call) : proceed;
  while (result === proceed) {
    const observed = await observe(scope);
    const step = allowedStep(nextStep(observed), observed, scope.driverGate);
    const endsDiscarding = observed.state?.phase === 'discarding' && ENDS_DISCARDING.includes(step.do);
    if (endsDiscarding && (await advanceMarkNow(scope)) !== scope.restoreId)
      return requeueAfter(scope.driverSettings.backoff, 'a restore was noticed');
    result = await perform(scope, step);
  }
  return result;
}

/** Returns the driver that the attempt is about, or undefined if there is nothing to do and nothing to remember. */
function driverNameFor(state: ProvisionState | undefined, claim?: Claim, pending?: PendingClaim): string | undefined {
  if (state && state.phase !== 'holding') return state.driver;
  return pending?.driver ?? (isUnbound(claim) ? withoutVolume(state)?.driver : undefined);
}

async function announcePopulator({ settings, recorder }: Scope, claim: Claim | undefined): Promise<void> {
  if (!claim || !awaitedDriver(claim, settings) || sourceNameOf(claim) !== 'populator') return;
  await recorder.normal('Provisioning', 'Assuming an external populator will provision the volume', { single: true });
}

function claimScope(
  scope: Scope<ProvisionState>,
  driver: Pick<ClaimScope, 'driverName' | 'driverSettings' | 'driverGate'>,
  { claim, stored }: FirstReads,
): ClaimScope {
  const { request, clock, settings } = scope;
  const claimKey = claimKeyOf(request);
  const longFailing = stored && clock.now() - stored.createdAt > settings.sweep.listInterval;
  // Calls may hang for one class only, or only when repeated, so each of those gets its own trial call from the
  // breaker.
  const lane = `${claim && storageClassOf(claim)} ${stored?.state?.phase === 'creating'}`;
  return {
    ...scope,
    ...driver,
    claimKey,
    sidecarsLed: stored !== undefined && sidecarsLedSince(driver.driverGate, stored.createdAt),
    recorder: recorderFor(scope, claims, claimKey),
    // While the sidecars serve, `allowedStep` lets through only calls that cannot overlap theirs.
    backend: (name) => scope.backend(name, lane, { besideSidecars: driver.driverGate.sidecarsLead }),
    views: longFailing ? undefined : request.views,
  };
}

/** Provisions a volume for a claim, or finishes what the claim's ledger entry has begun. */
export async function provision(scope: Scope<ProvisionState>, reads: FirstReads): Promise<Result> {
  const { claim, stored } = reads;
  await announcePopulator(scope, claim);
  const entry = stored && { ...stored, state: stateOf(stored) };
  const source = entry?.state?.source;
  const pending = await readPendingClaim(scope, claim);
  const driverName = driverNameFor(entry?.state, claim, pending);
  if (!driverName) {
    const result = await removeIdleEntry(scope, entry);
    if (source) await scope.enqueue([source]);
    return result;
  }
  const driverSettings = scope.settings.drivers.get(driverName);
  if (!driverSettings)
    return failed(`a volume of ${driverName} is unfinished, but that driver is no longer configured`);
  if (entry?.state?.phase === 'creating' && entry.state.request.findOnlyFrom && !driverSettings.native)
    return failed(`a volume of ${driverName} is unfinished, and only native: true can look for it`);

  const driverGate = await scope.gate(driverName);
  if (!entry && !driverGate.isLeader && !recordsForSidecars(driverGate)) return driverGate.standBy();
  const forClaim = claimScope(scope, { driverName, driverSettings, driverGate }, reads);
  if (!entry && claim && (await awaitsBinding(forClaim, claim))) return done;
  return provisionUnderLease(forClaim, reads, entry, pending);
}

async function provisionUnderLease(
  scope: ClaimScope,
  { claim, readAt }: FirstReads,
  entry: Entry<ProvisionState> | undefined,
  pending: PendingClaim | undefined,
): Promise<Result> {
  const source = entry?.state?.source;
  const fastPath = !entry && claim && pending ? await prepareFastPath(scope, { claim, pending, readAt }) : undefined;
  const { timeout, backoff } = scope.driverSettings;
  const fingerprint = pending?.fingerprint ?? (isUnbound(claim) ? 'unscheduled' : (entry?.fingerprint ?? ''));
  let attempt: ProvisionScope | undefined;
  const result = await withLease(
    scope,
    { entry, fingerprint, timeout, backoff, state: fastPath?.call.state },
    ({ lease }) => {
      attempt = { ...scope, lease, source };
      return runSteps(attempt, fastPath);
    },
  );
  // The source's finalizer stays while an entry names the source, and no watch event tells when that ends.
  const entryNamesSource = result.kind !== 'done' && attempt?.lease.state?.source;
  if (attempt?.source && !entryNamesSource) await scope.enqueue([attempt.source]);
  return result;
}
