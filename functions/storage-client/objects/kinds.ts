import type { ClusterSettings } from '../../../lib/config/schema.ts';
import { STANDARD_KINDS, storageClientSettings } from '../settings.ts';

/** A kind that a provider may send. */
export interface Kind {
  kind: string;
  plural: string;
  /** Versions in which it has the same fields. The first that the cluster serves is used. */
  apiVersions: string[];
  namespaced?: boolean;
  /** What the API server fills in. */
  defaults?: Record<string, unknown>;
}

export const GROUP_SNAPSHOT_VERSIONS = ['v1', 'v1beta2', 'v1beta1'].map(
  (version) => `groupsnapshot.storage.k8s.io/${version}`,
);

const STANDARD: Record<(typeof STANDARD_KINDS)[number], Omit<Kind, 'kind'>> = {
  Secret: { plural: 'secrets', apiVersions: ['v1'], namespaced: true, defaults: { type: 'Opaque' } },
  StorageClass: {
    plural: 'storageclasses',
    apiVersions: ['storage.k8s.io/v1'],
    defaults: { reclaimPolicy: 'Delete', volumeBindingMode: 'Immediate' },
  },
  VolumeAttributesClass: {
    plural: 'volumeattributesclasses',
    apiVersions: ['storage.k8s.io/v1', 'storage.k8s.io/v1beta1'],
  },
  VolumeSnapshotClass: { plural: 'volumesnapshotclasses', apiVersions: ['snapshot.storage.k8s.io/v1'] },
  VolumeGroupSnapshotClass: { plural: 'volumegroupsnapshotclasses', apiVersions: GROUP_SNAPSHOT_VERSIONS },
};

export const isClass = (kind: string): boolean => kind !== 'Secret' && Object.hasOwn(STANDARD, kind);

export function allowedKinds(settings: ClusterSettings): Kind[] {
  const { allowedKinds, extraKinds } = storageClientSettings.of(settings);
  return [
    ...STANDARD_KINDS.filter((kind) => allowedKinds.includes(kind)).map((kind) => ({ kind, ...STANDARD[kind] })),
    ...extraKinds.map(({ apiVersion, ...kind }) => ({ ...kind, apiVersions: [apiVersion] })),
  ];
}
