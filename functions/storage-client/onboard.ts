import { normal } from '../../lib/kube/events.ts';
import type { Code } from '../../lib/volumes/backend.ts';
import { ProviderError } from './provider.ts';
import { Fault } from './resource.ts';
import type { Visit } from './visit.ts';

const TICKET_REFUSALS: Code[] = ['InvalidArgument', 'AlreadyExists', 'PermissionDenied', 'Unauthenticated'];

export const consumerName = ({ client }: Visit): string => `storageconsumer-${client.metadata.uid}`;

function refusal(visit: Visit, error: ProviderError, interrupted: boolean): Fault {
  const refused = `The provider refused the onboarding ticket as invalid, expired or already used: ${visit.quote(error)}.`;
  if (!interrupted) return new Fault('TicketRejected', `${refused} Get a new ticket and put it in this one's place`);
  return new Fault(
    'OnboardingInterrupted',
    `${refused} An earlier try, whose answer was lost, may have used it. Look for the consumer ${consumerName(visit)} ` +
      'at the provider: either write its id to status.id, or remove it and put a new ticket in place of this one',
  );
}

async function sendTicket(visit: Visit): Promise<string> {
  const { lease } = visit;
  const ticket = await visit.ticket();
  const provider = await visit.provider();
  const interrupted = lease.state !== undefined;
  // Recorded first, so that a later refusal is known to follow a try that may have succeeded.
  await lease.record({});
  try {
    return await provider.onboard(ticket, consumerName(visit), visit.identity, lease.deadline());
  } catch (error) {
    if (!(error instanceof ProviderError)) throw error;
    const refused = TICKET_REFUSALS.includes(error.code);
    if (!interrupted && (refused || error.unsent || error.code === 'FailedPrecondition')) lease.state = undefined;
    throw refused ? refusal(visit, error, interrupted) : error;
  }
}

/** Gives the id by which the provider knows the client, and onboards it if there is none. */
export async function ensureOnboarded(visit: Visit): Promise<string> {
  const { lease } = visit;
  let id = visit.client.status?.id;
  if (!id) {
    id = lease.state?.id ?? (await sendTicket(visit));
    // The id cannot be asked for again, so it goes to two places, and either one is enough.
    await lease.record({ id }).catch(() => {});
    await visit.report({ id });
    await visit.event(normal('Onboarded', `Onboarded at ${visit.client.spec.storageProviderEndpoint}`));
  }
  lease.state = undefined;
  return id;
}
