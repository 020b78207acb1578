import type { Code } from '../../../lib/backends/backend.ts';
import { type Identity, ProviderError } from '../../../lib/backends/provider/provider.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { readSecretValue } from '../../../lib/kube/secrets.ts';
import { ConditionError } from '../resource.ts';
import { type ClientScope, writeStatus } from '../scope.ts';

const DEFAULT_CLIENT_VERSION = '0.1.0';

export function identityOf({ status, cluster, clusterUid }: ClientScope): Identity {
  const { metadata, spec } = status.object;
  return {
    clientOperatorVersion: spec.clientVersion ?? DEFAULT_CLIENT_VERSION,
    clientOperatorNamespace: spec.namespace,
    clientID: metadata.uid,
    clientName: metadata.name,
    clusterID: clusterUid,
    clusterName: cluster,
  };
}

/** Returns the onboarding ticket, from the spec or from its Secret. From then on the scope's redactor knows it. */
export async function readTicket({ status, kube, redactor }: ClientScope): Promise<string> {
  const { onboardingTicket, onboardingTicketSecretRef: ref, namespace } = status.object.spec;
  if (!ref) return onboardingTicket?.trim() ?? '';
  const secret = { name: ref.name, namespace: ref.namespace ?? namespace };
  const value = await readSecretValue(kube, secret, ref.key, 'storageClient').catch((error: unknown) => {
    throw new ConditionError('TicketMissing', `The ticket cannot be read: ${errorMessage(error)}`);
  });
  const ticket = value?.trim();
  if (!ticket)
    throw new ConditionError('TicketMissing', `Secret ${secret.namespace}/${secret.name} has no key "${ref.key}"`);
  redactor.add([ticket]);
  return ticket;
}

const TICKET_REFUSALS: Code[] = ['InvalidArgument', 'AlreadyExists', 'PermissionDenied', 'Unauthenticated'];

export const consumerName = ({ status }: ClientScope): string => `storageconsumer-${status.object.metadata.uid}`;

function describeRefusal(scope: ClientScope, error: ProviderError, interrupted: boolean): ConditionError {
  const refused = `The provider refused the onboarding ticket as invalid, expired or already used: ${scope.redactor.quote(error)}.`;
  if (!interrupted)
    return new ConditionError('TicketRejected', `${refused} Get a new ticket and put it in this one's place`);
  return new ConditionError(
    'OnboardingInterrupted',
    `${refused} An earlier try, whose answer was lost, may have used it. Look for the consumer ${consumerName(scope)} ` +
      'at the provider: either write its id to status.id, or remove it and put a new ticket in place of this one',
  );
}

async function sendTicket(scope: ClientScope): Promise<string> {
  const { lease } = scope;
  const ticket = await readTicket(scope);
  const provider = await scope.provider();
  const interrupted = lease.state !== undefined;
  // Recorded first, so that a later refusal is known to follow a try that may have succeeded.
  await lease.checkpoint({});
  try {
    return await provider.onboard(ticket, consumerName(scope), identityOf(scope), lease.deadline());
  } catch (error) {
    if (!(error instanceof ProviderError)) throw error;
    const refused = TICKET_REFUSALS.includes(error.code);
    if (!interrupted && (refused || error.unsent || error.code === 'FailedPrecondition')) lease.state = undefined;
    throw refused ? describeRefusal(scope, error, interrupted) : error;
  }
}

/** Returns the id by which the provider knows the client, and onboards it if there is none. */
export async function ensureOnboarded(scope: ClientScope): Promise<string> {
  const { lease } = scope;
  let id = scope.status.object.status?.id;
  if (!id) {
    id = lease.state?.id ?? (await sendTicket(scope));
    // The provider never tells the id again, so it is written to the ledger and to the status. Either is enough.
    await lease.checkpoint({ id }).catch(() => {});
    await writeStatus(scope, { id });
    await scope.recorder.normal('Onboarded', `Onboarded at ${scope.status.object.spec.storageProviderEndpoint}`);
  }
  lease.state = undefined;
  return id;
}
