import { type AdmissionRequest, validatingWebhooks, type Webhook } from '../../lib/admission.ts';
import { systemClock } from '../../lib/clock.ts';
import { enabledConcerns } from '../../lib/config/schema.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { confirmWebhook, sendProbe } from './enforce.ts';
import { enforcedNamespaces } from './quota.ts';
import { resourceNameOf } from './review.ts';
import { MAIN_HOOK } from './rules.ts';
import { isMeasured } from './usage.ts';

/** Fields that no quota reads, and that may be large or hold secrets. */
const UNREAD = new Set(['managedFields', 'env', 'command', 'args', 'kubectl.kubernetes.io/last-applied-configuration']);

/** An object that is only counted, such as a Secret, leaves the cluster as no more than its name. */
function trim(request: AdmissionRequest): AdmissionRequest {
  const measured = isMeasured(resourceNameOf(request));
  const reduce = (object: KubeObject): KubeObject => {
    if (measured) return JSON.parse(JSON.stringify(object, (key, value) => (UNREAD.has(key) ? undefined : value)));
    const { name, namespace, uid, resourceVersion } = object.metadata ?? {};
    return { metadata: { name, namespace, uid, resourceVersion } };
  };
  const { uid, operation, kind, resource, subResource, namespace, dryRun, object, oldObject } = request;
  const objects = { object: object && reduce(object), oldObject: oldObject && reduce(oldObject) };
  return { uid, operation, kind, resource, subResource, namespace, dryRun, ...objects };
}

export const webhook: Webhook = {
  name: 'quota',
  resource: validatingWebhooks,
  enabled: (settings) => enabledConcerns(settings).includes('quota'),
  // The rules are left out: they are the reconciler's, and applying this again must not take them away.
  hooks: (clientConfig, settings) => [
    {
      name: MAIN_HOOK,
      clientConfig,
      admissionReviewVersions: ['v1'],
      sideEffects: 'NoneOnDryRun',
      failurePolicy: 'Fail',
      timeoutSeconds: 10,
      namespaceSelector: { matchExpressions: enforcedNamespaces(settings) },
    },
  ],
  complete: (kube, settings) => confirmWebhook({ kube, settings, clock: systemClock }),
  probe: (kube) => sendProbe(kube, 0),
  batched: true,
  failsClosed: true,
  trim,
};
