import type { Identity } from '../../../lib/backends/provider/provider.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { readSecretValue } from '../../../lib/kube/secrets.ts';
import { Fault } from '../resource.ts';
import type { ClientScope } from '../scope.ts';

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
    throw new Fault('TicketMissing', `The ticket cannot be read: ${errorMessage(error)}`);
  });
  const ticket = value?.trim();
  if (!ticket) throw new Fault('TicketMissing', `Secret ${secret.namespace}/${secret.name} has no key "${ref.key}"`);
  redactor.add([ticket]);
  return ticket;
}
