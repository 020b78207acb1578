import { mutatingWebhooks, type Webhook } from '../../lib/admission.ts';
import { EXEMPT_NAMESPACES, enabledConcerns } from '../../lib/config/schema.ts';
import { persistentVolumes } from '../../lib/kube/resources.ts';
import { addsFinalizers, PROTECTED } from './decide.ts';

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
};
