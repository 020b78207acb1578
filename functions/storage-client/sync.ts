import { ProviderError } from '../../lib/backends/provider/provider.ts';
import { LeaseLostError } from '../../lib/runtime/lease.ts';
import { adoptLegacyClaims } from './objects/adopt.ts';
import { applyObject, prune } from './objects/apply.ts';
import { assertComplete, guardedClasses, type Inventory, takeInventory } from './objects/inventory.ts';
import { allowedKinds } from './objects/kinds.ts';
import { type DesiredState, readDesired, secretValues } from './provider/desired.ts';
import { causeOf } from './provider/errors.ts';
import { ensureOnboarded, identityOf } from './provider/onboard.ts';
import type { Cause, ObjectRef, ObjectStatus } from './resource.ts';
import { type ClientScope, writeStatus } from './scope.ts';
import { type ConditionChange, conditionFalse, conditionTrue, type StatusChange, syncConditions } from './status.ts';

interface SyncOutcome {
  change: StatusChange;
  failure?: Cause;
}

const CONNECTED = conditionTrue('Connected', 'Connected', 'The provider answers');

async function fetchDesiredState(
  scope: ClientScope,
): Promise<{ desired: DesiredState; maintenance: boolean; reportError: unknown }> {
  const id = await ensureOnboarded(scope);
  const provider = await scope.provider();
  // The report goes first, since the provider judges the client by the version that it last reported.
  const reportError = await provider.report(id, identityOf(scope), await scope.lease.renewedDeadline()).then(
    () => undefined,
    (error: unknown) => error,
  );
  if (reportError instanceof ProviderError && reportError.unsent) throw reportError;
  const { kubeObjects, maintenanceMode } = await provider.desiredState(id, await scope.lease.renewedDeadline());
  const kinds = allowedKinds(scope.settings);
  const desired = readDesired(kubeObjects, kinds, scope.status.object.spec.namespace);
  scope.redactor.add(desired.wanted.flatMap(({ ref, body }) => (ref.kind === 'Secret' ? secretValues(body) : [])));
  return { desired, maintenance: maintenanceMode, reportError };
}

async function applyAll(scope: ClientScope, inventory: Inventory, desired: DesiredState): Promise<SyncOutcome> {
  // A failed adoption is reported last, so that the provider's Secrets stay current meanwhile.
  const [adoption] = await Promise.allSettled([adoptLegacyClaims(scope, inventory)]);
  if (adoption.status === 'rejected' && adoption.reason instanceof LeaseLostError) throw adoption.reason;
  // The status lists the classes before any is deleted, so that a deleted class's volumes still block offboarding.
  await writeStatus(scope, { guardedClasses: guardedClasses(scope, inventory) });
  const applied: ObjectRef[] = [];
  const skipped: ObjectStatus[] = [...desired.skipped];
  for (const wanted of desired.wanted) {
    const cause = await applyObject(scope, inventory, wanted);
    if (cause) skipped.push({ ...wanted.ref, ...cause });
    else applied.push(wanted.ref);
  }
  if (adoption.status === 'rejected') throw adoption.reason;
  assertComplete(inventory);
  const remains = desired.malformed
    ? { guardedClasses: guardedClasses(scope, inventory) }
    : await prune(scope, inventory, desired.named);
  const { synced, failure } = syncConditions(applied.length, skipped);
  return { change: { applied, skipped, ...remains, conditions: [synced] }, failure };
}

async function trySync(scope: ClientScope): Promise<SyncOutcome> {
  const failed = async (type: ConditionChange['type'], error: unknown): Promise<SyncOutcome> => {
    if (error instanceof LeaseLostError) throw error;
    const failure = await causeOf(scope, error);
    return { change: { conditions: [conditionFalse(type, failure)] }, failure };
  };
  let stage: ConditionChange['type'] = 'Ready';
  try {
    const inventory = await takeInventory(scope);
    stage = 'Connected';
    const { desired, maintenance, reportError } = await fetchDesiredState(scope);
    const { change, failure } = await applyAll(scope, inventory, desired).catch((error) => failed('Synced', error));
    const unreported = reportError ? { ...(await causeOf(scope, reportError)), reason: 'ReportFailed' } : undefined;
    const conditions = [CONNECTED, ...(change.conditions ?? [])];
    return { change: { ...change, conditions, inMaintenanceMode: maintenance }, failure: failure ?? unreported };
  } catch (error) {
    return failed(stage, error);
  }
}

/** Brings the cluster in line with the provider and writes the status. Returns what went wrong, if anything did. */
export async function sync(scope: ClientScope): Promise<Cause | undefined> {
  const { change, failure } = await trySync(scope);
  const ready = failure
    ? conditionFalse('Ready', failure)
    : conditionTrue('Ready', 'Synced', 'In sync with the provider');
  const changed = await writeStatus(scope, { ...change, conditions: [ready, ...(change.conditions ?? [])] });
  if (changed && failure) await scope.recorder.warning(failure.reason, failure.message, { single: true });
  return failure;
}
