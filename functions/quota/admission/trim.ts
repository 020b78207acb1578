import type { KubeObject } from '../../../lib/kube/objects.ts';
import type { AdmissionRequest } from '../../../lib/runtime/webhook.ts';
import { CLAIMS, DEVICE_CLAIMS, PODS, type ResourceName, SERVICES, shortName } from '../names.ts';
import { resourceNameOf } from './review.ts';

/** The fields to keep. `true` keeps a field whole, and the fields of a list apply to each of its items. */
interface Fields {
  [name: string]: Fields | true;
}

/** No valid name is this long, though the API server accepts one in a field such as `volumeName`. */
const MAX_TEXT_LENGTH = 1024;
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

const whole = (...names: string[]): Fields => Object.fromEntries(names.map((name) => [name, true]));

const METADATA = whole('namespace', 'uid', 'resourceVersion');
const RESOURCES = whole('requests', 'limits');
const CONTAINER = { ...whole('name', 'restartPolicy'), resources: RESOURCES };
const CONTAINER_STATUS = { ...whole('name', 'allocatedResources'), resources: RESOURCES };
const AFFINITY_TERM = { ...whole('namespaces'), namespaceSelector: {} };
const AFFINITY = {
  requiredDuringSchedulingIgnoredDuringExecution: AFFINITY_TERM,
  preferredDuringSchedulingIgnoredDuringExecution: { podAffinityTerm: AFFINITY_TERM },
};
const DEVICES = whole('deviceClassName', 'allocationMode', 'count');

/** What usage.ts, pod-usage.ts, scopes.ts and parameters.ts read of each kind. */
const MEASURED = new Map<ResourceName, Fields>([
  [
    CLAIMS,
    {
      metadata: { ...METADATA, ...whole('annotations', 'creationTimestamp') },
      spec: { ...whole('storageClassName', 'volumeAttributesClassName', 'volumeName'), resources: RESOURCES },
      status: whole(
        'phase',
        'capacity',
        'allocatedResources',
        'currentVolumeAttributesClassName',
        'modifyVolumeStatus',
      ),
    },
  ],
  [
    PODS,
    {
      metadata: { ...METADATA, ...whole('deletionTimestamp', 'deletionGracePeriodSeconds') },
      spec: {
        ...whole('overhead', 'activeDeadlineSeconds', 'priorityClassName'),
        resources: RESOURCES,
        containers: CONTAINER,
        initContainers: CONTAINER,
        affinity: { podAffinity: AFFINITY, podAntiAffinity: AFFINITY },
      },
      status: {
        ...whole('phase', 'qosClass'),
        conditions: whole('type', 'reason'),
        containerStatuses: CONTAINER_STATUS,
        initContainerStatuses: CONTAINER_STATUS,
      },
    },
  ],
  [SERVICES, { spec: { ...whole('type', 'allocateLoadBalancerNodePorts'), ports: whole('nodePort') } }],
  [DEVICE_CLAIMS, { spec: { devices: { requests: { ...DEVICES, exactly: DEVICES, firstAvailable: DEVICES } } } }],
]);

function project(value: unknown, fields: Fields | true): unknown {
  if (typeof value === 'string') return value.slice(0, MAX_TEXT_LENGTH);
  if (fields === true || typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => project(item, fields));
  const kept = Object.entries(fields).filter(([name]) => name in value);
  return Object.fromEntries(kept.map(([name, inner]) => [name, project(Reflect.get(value, name), inner)]));
}

export function trimObject(resource: ResourceName, object: KubeObject): KubeObject {
  const kept = project(object, { metadata: METADATA, ...MEASURED.get(resource) }) as Partial<KubeObject>;
  const name = object.metadata?.name;
  const annotations = kept.metadata?.annotations;
  const { [LAST_APPLIED]: _manifest, ...otherAnnotations } = annotations ?? {};
  const metadata = {
    ...kept.metadata,
    name: typeof name === 'string' ? shortName(name) : undefined,
    annotations: annotations && otherAnnotations,
  };
  return { ...kept, metadata } as KubeObject;
}

/**
 * Keeps only what a quota reads, so that any review fits an invocation and no secret leaves the cluster.
 * Of a kind that is only counted, such as a Secret, that is the name and the UID.
 */
export function trim(request: AdmissionRequest): AdmissionRequest {
  const name = resourceNameOf(request);
  const { uid, operation, kind, resource, subResource, namespace, dryRun, object, oldObject } = request;
  const objects = { object: object && trimObject(name, object), oldObject: oldObject && trimObject(name, oldObject) };
  return { uid, operation, kind, resource, subResource, namespace, dryRun, ...objects };
}
