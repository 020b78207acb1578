import { ProviderError } from '../../lib/backends/provider/provider.ts';
import { SECOND } from '../../lib/clock.ts';
import { removingFinalizer } from '../../lib/kube/finalizers.ts';
import { storageClasses } from '../../lib/kube/resources.ts';
import { listNames } from '../../lib/list-names.ts';
import { LeaseLostError } from '../../lib/runtime/lease.ts';
import { describeKey } from '../../lib/runtime/request.ts';
import { done, failed, type Result, requeueAfter } from '../../lib/runtime/result.ts';
import { CLOSED_CLASS } from '../pv-save/api.ts';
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
import { isSecret, remove } from './objects/prune.ts';
import { causeOf } from './provider/faults.ts';
import { consumerName, ensureOnboarded } from './provider/onboard.ts';
import { Fault, FINALIZER, SKIP_OFFBOARDING, storageClients } from './resource.ts';
import type { ClientScope } from './scope.ts';
import { writeStatus } from './scope.ts';
import { conditionFalse, conditionTrue } from './status.ts';
import { sync } from './sync.ts';

const MAX_NAMED_DEPENDENTS = 50;
/** No watch event tells when a ledger entry ends or a waiting claim goes, so a deletion that waits for one polls. */
const POLL = { start: SECOND, max: 10 * SECOND };

async function blockDeletion(scope: ClientScope, dependents: Dependent[]): Promise<Result> {
  const names = dependents.map(({ name }) => name).sort();
  const message = `Deletion waits for ${listNames(names)}`;
  const conditions = [conditionTrue('DeletionBlocked', 'InUse', message)];
  if (await writeStatus(scope, { blockedBy: names.slice(0, MAX_NAMED_DEPENDENTS), conditions })) {
    await scope.recorder.normal('DeletionHeld', message, { single: true });
  }
  // The remaining volumes still need the provider's Secrets to be current. A failure must not delay the next look.
  if (scope.status.object.status?.id) await sync(scope);
  const mustPoll = dependents.every((dependent) => dependent.withoutPv);
  return mustPoll || scope.lease.state ? requeueAfter(POLL, message) : done;
}

async function closeClasses(scope: ClientScope, items: Item[]): Promise<void> {
  const annotations = { [CLOSED_CLASS]: `StorageClient ${scope.status.object.metadata.name} is being deleted` };
  for (const { ref, resource, object } of items) {
    if (ref.kind !== storageClasses.kind || object.metadata.annotations?.[CLOSED_CLASS]) continue;
    await scope.kube.patch(
      resource,
      object,
      { metadata: { annotations } },
      { deadline: await scope.lease.renewedDeadline() },
    );
  }
}

/** An onboarding whose answer was lost gets one more try. A consumer with no known id cannot be offboarded. */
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
  const conditions = [
    conditionFalse('Ready', cause),
    conditionFalse('Connected', cause),
    conditionFalse('DeletionBlocked', cause),
  ];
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

/**
 * A client is given the condition `Connected` once it has first asked its provider, and applies nothing before that.
 */
function neverAskedProvider({ status, lease }: ClientScope): boolean {
  const { id, conditions = [] } = status.object.status ?? {};
  return !id && !lease.state && !conditions.some(({ type }) => type === 'Connected');
}

async function release({ kube, status }: ClientScope): Promise<Result> {
  await kube.update(storageClients, status.object, (current) => removingFinalizer(current, FINALIZER));
  return done;
}

/** The deletion guard. Each step that cannot be undone follows a fresh look for dependents. */
export async function finalize(scope: ClientScope): Promise<Result> {
  const inventory = await takeInventory(scope).catch((error: unknown) => {
    // Its namespace cannot be changed, so deleting it is the only way to correct one that was a mistake.
    if (!(error instanceof Fault && error.reason === NAMESPACE_NOT_ALLOWED && neverAskedProvider(scope))) throw error;
  });
  if (!inventory) return release(scope);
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
  // From here on Stowage begins no provisioning, and the next look sees any that it had begun.
  await closeClasses(scope, owned);
  result = (await blockIfUsed()) ?? (await offboard(scope).catch((error: unknown) => offboardingFailed(scope, error)));
  if (result) return result;
  // Other provisioners stop only when the classes are gone, so the Secrets wait for one more look.
  await remove(
    scope,
    owned.filter((item) => !isSecret(item)),
  );
  result = await blockIfUsed();
  if (result) return result;
  await remove(scope, owned.filter(isSecret));
  return release(scope);
}
