import { type AdmissionRequest, mutatingWebhooks, type Webhook } from '../../lib/admission.ts';
import { EXEMPT_NAMESPACES, enabledConcerns } from '../../lib/config/schema.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { persistentVolumes } from '../../lib/kube/resources.ts';
import { addsFinalizers, PROTECTED } from './decide.ts';

/** Of the object, only its finalizers leave the cluster. */
function trim({ uid, operation, kind, resource, subResource, object }: AdmissionRequest): AdmissionRequest {
  const metadata = object?.metadata && { finalizers: object.metadata.finalizers };
  return { uid, operation, kind, resource, subResource, object: { metadata } as KubeObject };
}

export const webhook: Webhook = {
  name: 'protection',
  resource: mutatingWebhooks,
  enabled: (settings) => addsFinalizers(settings) && enabledConcerns(settings).includes('protection'),
  hooks: (clientConfig) => [
    {
      name: 'protection.stowage.dev',
      clientConfig,
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      // An outage must not stop claims from being made. The reconciler backfills what the webhook missed.
      failurePolicy: 'Ignore',
      timeoutSeconds: 5,
      namespaceSelector: {
        matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: EXEMPT_NAMESPACES }],
      },
      rules: PROTECTED.map(({ resource }) => ({
        operations: ['CREATE'],
        apiGroups: [resource.apiVersion.replace(/\/?v1$/, '')],
        apiVersions: ['v1'],
        resources: [resource.plural],
      })),
    },
  ],
  probe: (kube) => kube.create(persistentVolumes, { metadata: { name: 'stowage-probe' }, spec: {} }, { dryRun: true }),
  trim,
};
