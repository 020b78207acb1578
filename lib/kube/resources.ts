import type * as objects from './objects.ts';

/** Where a kind of object lives in the API. */
export interface Resource<T extends objects.KubeObject = objects.KubeObject> {
  apiVersion: string;
  kind: string;
  plural: string;
  /** Not every cluster serves it. Where it is missing it lists as empty. */
  optional?: boolean;
  /** Set for the kinds that the commands take by name, as kubectl has them. */
  shortName?: string;
  namespaced?: boolean;
  /** Never set: carries the objects' type. */
  object?: T;
}

export function resource<T extends objects.KubeObject = objects.KubeObject>(
  apiVersion: string,
  kind: string,
  plural: string,
  options: Pick<Resource, 'optional' | 'shortName' | 'namespaced'> = {},
): Resource<T> {
  return { apiVersion, kind, plural, ...options };
}

const STORAGE = 'storage.k8s.io/v1';
const SNAPSHOT = 'snapshot.storage.k8s.io/v1';
const REGISTRATION = 'admissionregistration.k8s.io/v1';
const optional = { optional: true };

export const claims = resource<objects.Claim>('v1', 'PersistentVolumeClaim', 'persistentvolumeclaims', {
  shortName: 'pvc',
  namespaced: true,
});
export const persistentVolumes = resource<objects.PersistentVolume>('v1', 'PersistentVolume', 'persistentvolumes', {
  shortName: 'pv',
});
export const pods = resource<objects.Pod>('v1', 'Pod', 'pods');
export const secrets = resource<objects.Secret>('v1', 'Secret', 'secrets');
export const configMaps = resource<objects.ConfigMap>('v1', 'ConfigMap', 'configmaps');
export const events = resource<objects.KubeEvent>('v1', 'Event', 'events');
export const namespaces = resource('v1', 'Namespace', 'namespaces');
export const nodes = resource('v1', 'Node', 'nodes');
export const storageClasses = resource<objects.StorageClass>(STORAGE, 'StorageClass', 'storageclasses');
export const volumeAttachments = resource<objects.VolumeAttachment>(STORAGE, 'VolumeAttachment', 'volumeattachments');
export const csiNodes = resource<objects.CsiNode>(STORAGE, 'CSINode', 'csinodes');
export const attributesClasses = resource<objects.VolumeAttributesClass>(
  STORAGE,
  'VolumeAttributesClass',
  'volumeattributesclasses',
  { ...optional, shortName: 'vac' },
);
export const snapshots = resource<objects.VolumeSnapshot>(SNAPSHOT, 'VolumeSnapshot', 'volumesnapshots', {
  ...optional,
  namespaced: true,
});
export const snapshotContents = resource<objects.VolumeSnapshotContent>(
  SNAPSHOT,
  'VolumeSnapshotContent',
  'volumesnapshotcontents',
  optional,
);
export const mutatingWebhooks = resource(REGISTRATION, 'MutatingWebhookConfiguration', 'mutatingwebhookconfigurations');
export const validatingWebhooks = resource(
  REGISTRATION,
  'ValidatingWebhookConfiguration',
  'validatingwebhookconfigurations',
);
export const definitions = resource<objects.CustomResourceDefinition>(
  'apiextensions.k8s.io/v1',
  'CustomResourceDefinition',
  'customresourcedefinitions',
);
export const clusterRoles = resource('rbac.authorization.k8s.io/v1', 'ClusterRole', 'clusterroles');
export const admissionPolicies = resource(REGISTRATION, 'ValidatingAdmissionPolicy', 'validatingadmissionpolicies');
export const policyBindings = resource(
  REGISTRATION,
  'ValidatingAdmissionPolicyBinding',
  'validatingadmissionpolicybindings',
);

/** Names are escaped, so that one which came from a user stays one path segment. */
export function resourcePath(
  { apiVersion, plural }: Resource,
  { namespace, name }: { namespace?: string; name?: string } = {},
): string {
  const root = apiVersion.includes('/') ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
  const scope = namespace ? `/namespaces/${encodeURIComponent(namespace)}` : '';
  return `${root}${scope}/${plural}${name === undefined ? '' : `/${encodeURIComponent(name)}`}`;
}

/** Returns a resource's API group, which is empty for the core group. */
export const groupOf = ({ apiVersion }: Pick<Resource, 'apiVersion'>): string => apiVersion.replace(/\/?[^/]*$/, '');

/** Returns a name such as `storageclasses.storage.k8s.io`, or `pods` in the core group. */
export function qualifiedName(resource: Pick<Resource, 'apiVersion' | 'plural'>): string {
  return [resource.plural, groupOf(resource)].filter(Boolean).join('.');
}
