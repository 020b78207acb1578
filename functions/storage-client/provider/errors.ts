import type { Code } from '../../../lib/backends/backend.ts';
import { InvalidCaBundleError, ProviderError } from '../../../lib/backends/provider/provider.ts';
import { type Cause, ConditionError } from '../resource.ts';
import type { ClientScope } from '../scope.ts';
import { readTicket } from './onboard.ts';

const UNREACHABLE: Cause = { reason: 'ProviderUnreachable', message: 'is unreachable' };
const CAUSES_BY_CODE: Partial<Record<Code, Cause>> = {
  DeadlineExceeded: UNREACHABLE,
  Unavailable: { reason: 'ProviderUnavailable', message: 'is unavailable' },
  NotFound: { reason: 'ConsumerNotFound', message: 'does not know this client, or is removing it' },
  FailedPrecondition: {
    reason: 'ProviderPrecondition',
    message: 'wants another spec.clientVersion, or has not enabled this client yet',
  },
};

function classify({ code, unsent }: ProviderError): Cause {
  if (unsent === 'unreachable') return UNREACHABLE;
  if (unsent === 'untrusted') {
    return { reason: 'CertificateNotTrusted', message: 'has a TLS certificate that spec.caBundle does not verify' };
  }
  return CAUSES_BY_CODE[code] ?? { reason: 'ProviderError', message: `answered ${code}` };
}

/** Turns any error into a reason and a message that contain no secret. */
export async function causeOf(scope: ClientScope, error: unknown): Promise<Cause> {
  if (error instanceof ConditionError) return { reason: error.reason, message: error.message };
  if (error instanceof InvalidCaBundleError) return { reason: 'InvalidCABundle', message: error.message };
  if (!(error instanceof ProviderError)) return { reason: 'SyncFailed', message: scope.redactor.quote(error) };
  // A provider may quote the ticket long after it was used. Reading the ticket adds it to the redactor.
  if (!error.unsent) await readTicket(scope).catch(() => {});
  const { reason, message } = classify(error);
  const words = error.unsent ? error.message : scope.redactor.quote(error);
  const endpoint = scope.status.object.spec.storageProviderEndpoint;
  return { reason, message: `The provider at ${endpoint} ${message}: ${words}` };
}
