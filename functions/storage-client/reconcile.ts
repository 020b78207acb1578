import { MINUTE, SECOND } from '../../lib/clock.ts';
import { digest } from '../../lib/digest.ts';
import { addingFinalizer, hasFinalizer } from '../../lib/kube/finalizers.ts';
import { isTerminating } from '../../lib/kube/objects.ts';
import { attempt, settled, unsettled, type Verdict } from '../../lib/loop/attempt.ts';
import type { Context, Reconciler } from '../../lib/loop/context.ts';
import { type Lease, LeaseLostError } from '../../lib/loop/lease.ts';
import type { ObjectKey } from '../../lib/loop/message.ts';
import { done, stop } from '../../lib/loop/outcome.ts';
import { retire } from './offboard.ts';
import type { OpenProvider } from './provider.ts';
import { demandOf, FINALIZER, storageClients } from './resource.ts';
import { fails } from './status.ts';
import { sync } from './sync.ts';
import { type Onboarding, Visit } from './visit.ts';

/** A failing client is still tried every minute. */
const BACKOFF = { start: SECOND, max: MINUTE };

async function work(context: Context, key: ObjectKey, lease: Lease<Onboarding>, open: OpenProvider): Promise<Verdict> {
  const { kube } = context;
  const found = await kube.get(storageClients, key);
  // The finalizer comes before anything that it would have to undo.
  const client =
    found &&
    (await kube.update(storageClients, found, (current) =>
      isTerminating(current) ? undefined : addingFinalizer(current, FINALIZER),
    ));
  if (!client || !hasFinalizer(client, FINALIZER)) return settled;

  const visit = new Visit(context, lease, client, open);
  try {
    if (isTerminating(client)) return await retire(visit);
    const failure = await sync(visit);
    return failure ? unsettled(failure.message) : settled;
  } catch (error) {
    if (error instanceof LeaseLostError) throw error;
    const message = visit.quote(error);
    await visit.report({ findings: [fails('Ready', { reason: 'SyncFailed', message })] }).catch(() => {});
    return unsettled(message);
  } finally {
    visit.close();
  }
}

/** The reconciler, with `open` as its way to a provider. */
export function reconcilerWith(open: OpenProvider): Reconciler {
  return async (context, key) => {
    if (key.kind !== storageClients.kind) return stop(`storage-client does not handle ${key.kind}`);
    const client = await context.kube.get(storageClients, key);
    const entry = await context.entries.get<Onboarding>('storage-client', key.uid);
    if (!client && !entry) return done;
    const fingerprint = digest(client && demandOf(client));
    const terms = {
      object: key,
      entry,
      fingerprint,
      timeout: context.settings.storageClient.timeout,
      backoff: BACKOFF,
    };
    return attempt(context, terms, (lease) => work(context, key, lease, open));
  };
}

export const reconcile = reconcilerWith(async (address) => (await import('./provider-grpc.ts')).openProvider(address));
