import { ProviderError } from '../../lib/backends/provider/provider.ts';
import { SECOND } from '../../lib/clock.ts';
import { removingFinalizer } from '../../lib/kube/finalizers.ts';
import { storageClasses } from '../../lib/kube/resources.ts';
import { listNames } from '../../lib/list-names.ts';
import { LeaseLostError } from '../../lib/runtime/lease.ts';
import { describeKey } from '../../lib/runtime/request.ts';
import { done, failed, type Result, requeueAfter } from '../../lib/runtime/result.ts';
import { CLOSED_CLASS } from '../pv-save/api.ts';
import { deleteItems, isNotSecret, isSecret } from './objects/apply.ts';
import { type Dependent, dependentsOf } from './objects/dependents.ts';
import {
  assertComplete,
  guardedClasses,
  type Item,
  NAMESPACE_NOT_ALLOWED,
  ownedItems,
  takeInventory,
} from './objects/inventory.ts';
import { listDependents } from './objects/list-dependents.ts';
import { causeOf } from './provider/errors.ts';
import { consumerName, ensureOnboarded } from './provider/onboard.ts';
import { ConditionError, FINALIZER, SKIP_OFFBOARDING, storageClients } from './resource.ts';
import { type ClientScope, withinLease, writeStatus } from './scope.ts';
import { conditionFalse, conditionTrue } from './status.ts';
import { sync } from './sync.ts';

const MAX_NAMED_DEPENDENTS = 50;
/** No watch event tells when a ledger entry or a Pending claim goes away, so a deletion that waits for one polls. */
const POLL = { start: SECOND, max: 10 * SECOND };

async function blockDeletion(scope: ClientScope, dependents: Dependent[]): Promise<Result> {
  const names = dependents.map(({ name }) => name).sort();
  const message = `Deletion waits for ${listNames(names)}`;
  const conditions = [conditionTrue('DeletionBlocked', 'InUse', message)];
  if (await writeStatus(scope, { blockedBy: names.slice(0, MAX_NAMED_DEPENDENTS), conditions })) {
    await scope.recorder.normal('DeletionHeld', message, { single: true });
  }
  // The remaining volumes still need the provider's Secrets to be current. A failure must not delay the next check.
  if (scope.status.object.status?.id) await sync(scope);
  const mustPoll = dependents.every((dependent) => dependent.withoutPv);
  return mustPoll || scope.lease.state ? requeueAfter(POLL, message) : done;
}

/** Annotates the client's StorageClasses, so that pv-save provisions no new volume from them. */
async function closeClasses(scope: ClientScope, items: Item[]): Promise<void> {
  const annotations = { [CLOSED_CLASS]: `StorageClient ${scope.status.object.metadata.name} is being deleted` };
  for (const { ref, resource, object } of items) {
    if (ref.kind !== storageClasses.kind || object.metadata.annotations?.[CLOSED_CLASS]) continue;
    await scope.kube.patch(resource, object, { metadata: { annotations } }, await withinLease(scope));
  }
}

/** Offboarding needs the consumer's id. If the answer to the onboarding was lost, that is tried once more. */
async function consumerId(scope: ClientScope): Promise<string | undefined> {
  const known = scope.status.object.status?.id ?? scope.lease.state?.id;
  if (known || !scope.lease.state) return known;
  return ensureOnboarded(scope).catch(async (error: unknown) => {
    if (error instanceof LeaseLostError || scope.lease.state?.id) throw error;
    const message = `The provider may still have the consumer ${consumerName(scope)}: remove it there`;
    await scope.recorder.warning('ConsumerLeft', message);
    return undefined;
  });
}

async function offboard(scope: ClientScope): Promise<undefined> {
  const skip = scope.status.object.metadata.annotations?.[SKIP_OFFBOARDING] === 'true';
  const id = skip ? undefined : await consumerId(scope);
  if (id) {
    await (await scope.provider()).offboard(id, await scope.lease.renewedDeadline()).catch((error: unknown) => {
      if (!(error instanceof ProviderError && error.code === 'NotFound')) throw error;
    });
  }
  if (scope.lease.state) await scope.lease.checkpoint(undefined);
  const cause = { reason: 'Offboarded', message: 'The client has left the provider' };
  const conditions = (['Ready', 'Connected', 'DeletionBlocked'] as const).map((type) => conditionFalse(type, cause));
  await writeStatus(scope, { id: undefined, blockedBy: [], conditions });
}

async function offboardingFailed(scope: ClientScope, error: unknown): Promise<Result> {
  if (error instanceof LeaseLostError) throw error;
  const cause = await causeOf(scope, error);
  const message = `${cause.message}. If the provider is gone for good, annotate the client with ${SKIP_OFFBOARDING}=true`;
  const conditions = [conditionFalse('Ready', cause), conditionTrue('DeletionBlocked', 'OffboardingFailed', message)];
  if (await writeStatus(scope, { blockedBy: [], conditions })) {
    await scope.recorder.warning('OffboardingFailed', message, { single: true });
  }
  return failed(cause.message);
}

/** A client owns nothing until its first call to the provider, which sets `Connected` to true or false. */
function hasNeverConnected({ status, lease }: ClientScope): boolean {
  const { id, conditions = [] } = status.object.status ?? {};
  return !id && !lease.state && !conditions.some(({ type }) => type === 'Connected');
}

async function removeFinalizer({ kube, status }: ClientScope): Promise<Result> {
  await kube.update(storageClients, status.object, (current) => removingFinalizer(current, FINALIZER));
  return done;
}

/**
 * Offboards a deleted client and deletes its objects, once nothing uses them. The dependents are listed again before
 * each step that cannot be undone.
 */
export async function finalize(scope: ClientScope): Promise<Result> {
  const inventory = await takeInventory(scope).catch((error: unknown) => {
    // `spec.namespace` is immutable, so deleting the client is the only way to correct a forbidden one.
    if (!(error instanceof ConditionError && error.reason === NAMESPACE_NOT_ALLOWED && hasNeverConnected(scope)))
      throw error;
  });
  if (!inventory) return removeFinalizer(scope);
  const owned = ownedItems(scope, inventory);
  const classes = guardedClasses(scope, inventory);
  const keys = [...classes, ...owned.filter(isSecret).map(({ ref }) => describeKey(ref))];
  await writeStatus(scope, { guardedClasses: classes });

  const blockIfUsed = async (): Promise<Result | undefined> => {
    const dependents = dependentsOf(await listDependents(scope, classes), keys);
    return dependents.length > 0 ? blockDeletion(scope, dependents) : undefined;
  };

  let result = await blockIfUsed();
  if (result) return result;
  assertComplete(inventory);
  // Once the classes are closed Stowage begins no provisioning, and the next check sees any that it had begun.
  await closeClasses(scope, owned);
  result = (await blockIfUsed()) ?? (await offboard(scope).catch((error: unknown) => offboardingFailed(scope, error)));
  if (result) return result;
  // Other provisioners stop only when the classes are gone, so the Secrets wait for one more check.
  await deleteItems(scope, owned.filter(isNotSecret));
  result = await blockIfUsed();
  if (result) return result;
  await deleteItems(scope, owned.filter(isSecret));
  return removeFinalizer(scope);
}
