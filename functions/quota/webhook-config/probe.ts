import { SYSTEM_NAMESPACE } from '../../../lib/config/schema.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { events } from '../../../lib/kube/resources.ts';

export const PROBE_LABEL = 'stowage.dev/quota-probe';

/** A dry run that the quota webhook refuses, naming its probe hook, once the API server has loaded `revision`. */
export function sendProbe(kube: Kube, revision: number): Promise<unknown> {
  const metadata = { namespace: SYSTEM_NAMESPACE, name: 'quota-probe', labels: { [PROBE_LABEL]: String(revision) } };
  return kube.create(events, { metadata, involvedObject: { namespace: SYSTEM_NAMESPACE } }, { dryRun: true });
}
