import type { Provider } from '../../lib/backends/provider/provider.ts';
import type { StatusWriter } from '../../lib/kube/status-writer.ts';
import { Redactor } from '../../lib/redact.ts';
import type { LeasedScope } from '../../lib/runtime/lease.ts';
import { mergePatchBetween } from './objects/decide.ts';
import { ConditionError, type Onboarding, type StorageClient, storageClients } from './resource.ts';
import { nextStatus, type StatusChange } from './status.ts';

/** The scope of an attempt at one StorageClient. Disposing of it closes the connection to the provider. */
export interface ClientScope extends LeasedScope<Onboarding>, Disposable {
  /** Its `object` is the StorageClient as read under the lease, with the status as last written. */
  status: StatusWriter<StorageClient>;
  /** Knows the ticket and the provider's Secrets, either of which the provider or the API server may quote. */
  redactor: Redactor;
  /** Connects on first use. */
  provider(): Promise<Provider>;
}

export function clientScope(scope: LeasedScope<Onboarding>, client: StorageClient): ClientScope {
  const { storageProviderEndpoint: endpoint, caBundle, onboardingTicket = '' } = client.spec;
  let connection: Provider | undefined;
  return {
    ...scope,
    status: scope.statusOf(storageClients, client),
    redactor: new Redactor([onboardingTicket]),
    async provider() {
      connection ??= await scope.openProvider({ endpoint, caBundle });
      return connection;
    },
    [Symbol.dispose]: () => connection?.close(),
  };
}

/** The options for a write that must end while this worker still has the lease. */
export const withinLease = async ({ lease }: ClientScope): Promise<{ deadline: number }> => ({
  deadline: await lease.renewedDeadline(),
});

/** Writes `change` to the status if that would change it, and returns whether it did. */
export async function writeStatus({ status, clock }: ClientScope, change: StatusChange): Promise<boolean> {
  const client = status.object;
  const { generation } = client.metadata;
  let changed = false;
  const exists = await status.update((live) => {
    const patch = mergePatchBetween(live.status ?? {}, nextStatus(live, change, generation, clock.now()));
    changed = Object.keys(patch).length > 0;
    return changed ? { status: patch } : undefined;
  });
  if (!exists) throw new ConditionError('Deleted', 'The StorageClient is gone');
  // A newer spec is left to the next attempt. Keeping the old resourceVersion makes this one's next write read again.
  if (status.object.metadata.generation !== generation) status.object = { ...client, status: status.object.status };
  return changed;
}
