import { MINUTE, SECOND } from '../../lib/clock.ts';
import { digest } from '../../lib/digest.ts';
import { addingFinalizer, hasFinalizer } from '../../lib/kube/finalizers.ts';
import { isTerminating } from '../../lib/kube/objects.ts';
import { type LeasedScope, LeaseLostError, withLease } from '../../lib/runtime/lease.ts';
import { done, failed, type Result, terminal } from '../../lib/runtime/result.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { finalize } from './finalize.ts';
import {
  ConditionError,
  FINALIZER,
  type Onboarding,
  type StorageClient,
  storageClients,
  syncTriggersOf,
} from './resource.ts';
import { clientScope, writeStatus } from './scope.ts';
import { storageClientSettings } from './settings.ts';
import { conditionFalse } from './status.ts';
import { sync } from './sync.ts';

/** A failing client is still tried every minute. */
const BACKOFF = { start: SECOND, max: MINUTE };

/** Adds the finalizer before anything needs cleaning up. Undefined if the client is gone or going without it. */
async function readWithFinalizer({ kube, request }: Scope): Promise<StorageClient | undefined> {
  const found = await kube.get(storageClients, request);
  if (!found) return undefined;
  const client = await kube.update(storageClients, found, (live) =>
    isTerminating(live) ? undefined : addingFinalizer(live, FINALIZER),
  );
  return client && hasFinalizer(client, FINALIZER) ? client : undefined;
}

async function syncOrFinalize(leased: LeasedScope<Onboarding>): Promise<Result> {
  const client = await readWithFinalizer(leased);
  if (!client) return done;
  using scope = clientScope(leased, client);
  try {
    if (isTerminating(client)) return await finalize(scope);
    const failure = await sync(scope);
    return failure ? failed(failure.message) : done;
  } catch (error) {
    if (error instanceof LeaseLostError) throw error;
    const message = scope.redactor.quote(error);
    const reason = error instanceof ConditionError ? error.reason : 'SyncFailed';
    const conditions = [conditionFalse('Ready', { reason, message })];
    await writeStatus(scope, { conditions }).catch(() => {});
    return failed(message, { cause: scope.redactor.redactError(error) });
  }
}

export async function reconcile(scope: Scope<Onboarding>): Promise<Result> {
  const { kube, request, settings } = scope;
  if (request.kind !== storageClients.kind) return terminal(`storage-client does not handle ${request.kind}`);
  const client = await kube.get(storageClients, request);
  const entry = await scope.readEntry();
  if (!client && !entry) return done;

  const fingerprint = digest(client && syncTriggersOf(client));
  const { timeout } = storageClientSettings.of(settings);
  return withLease(scope, { entry, fingerprint, timeout, backoff: BACKOFF }, syncOrFinalize);
}
