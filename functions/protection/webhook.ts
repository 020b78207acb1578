import { EXEMPT_NAMESPACES, isEnabled } from '../../lib/config/schema.ts';
import type { Kube } from '../../lib/kube/client.ts';
import { hasFinalizer } from '../../lib/kube/finalizers.ts';
import { attributesClasses, groupOf, mutatingWebhooks, persistentVolumes } from '../../lib/kube/resources.ts';
import type { AdmissionRequest, AdmissionResponse, Webhook } from '../../lib/runtime/webhook.ts';
import { addsFinalizers } from './decide.ts';
import { PROTECTED, VOLUME } from './kinds.ts';

/** Adds the in-use finalizer to a new object. It never refuses. */
export function admit({ uid, kind, operation, subResource, object }: AdmissionRequest): AdmissionResponse {
  const finalizer = PROTECTED.find(({ resource }) => resource.kind === kind.kind)?.finalizer;
  if (!finalizer || operation !== 'CREATE' || subResource || !object?.metadata || hasFinalizer(object, finalizer)) {
    return { uid, allowed: true };
  }
  const patch = [
    { op: 'add', path: '/metadata/finalizers', value: [...(object.metadata.finalizers ?? []), finalizer] },
  ];
  return { uid, allowed: true, patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') };
}

/** The webhook fails open, so only its effect shows that it was reached. */
async function diagnose(kube: Kube): Promise<string | undefined> {
  const spec = {
    capacity: { storage: '1' },
    accessModes: ['ReadWriteOnce'],
    csi: { driver: 'probe', volumeHandle: 'probe' },
  };
  const volume = await kube.create(persistentVolumes, { metadata: { name: 'stowage-probe' }, spec }, { dryRun: true });
  return hasFinalizer(volume, VOLUME.finalizer) ? undefined : 'A dry-run PV got no finalizer';
}

export const webhook: Webhook = {
  name: 'protection',
  resource: mutatingWebhooks,
  enabled: (settings) => addsFinalizers(settings) && isEnabled(settings, 'protection'),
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
        apiGroups: [groupOf(resource)],
        apiVersions: resource === attributesClasses ? ['v1', 'v1beta1'] : ['v1'],
        resources: [resource.plural],
      })),
    },
  ],
  probe: (kube) => kube.create(persistentVolumes, { metadata: { name: 'stowage-probe' }, spec: {} }, { dryRun: true }),
  diagnose,
  answer: admit,
};
