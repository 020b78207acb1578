import type * as models from '@kubernetes/client-node';

/** A client-node model as it is on the wire, where times are strings. Objects stay plain JSON, so no field is lost. */
export type Wire<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Wire<T[K]> } : T;

export type Metadata = Wire<models.V1ObjectMeta> & { name: string; uid: string; resourceVersion: string };

/** An object that the API server has stored. */
export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: Metadata;
}

export type Stored<Model> = Omit<Wire<Model>, 'metadata'> & KubeObject;
type StoredWithSpec<Model extends { spec?: unknown }> = Stored<Model> & { spec: Wire<NonNullable<Model['spec']>> };

/** An object that is yet to be created. */
export type Draft<T extends KubeObject> = Omit<T, 'metadata'> & { metadata: Partial<Metadata> & { name: string } };

export type Claim = StoredWithSpec<models.V1PersistentVolumeClaim>;
export type PersistentVolume = StoredWithSpec<models.V1PersistentVolume>;
export type Pod = StoredWithSpec<models.V1Pod>;
export type StorageClass = Stored<models.V1StorageClass>;
export type VolumeAttributesClass = Stored<models.V1VolumeAttributesClass>;
export type VolumeAttachment = StoredWithSpec<models.V1VolumeAttachment>;
export type CsiNode = StoredWithSpec<models.V1CSINode>;
export type Secret = Stored<models.V1Secret>;
export type ConfigMap = Stored<models.V1ConfigMap>;
export type KubeEvent = Stored<models.CoreV1Event>;

export interface VolumeSnapshot extends KubeObject {
  spec?: { source?: { persistentVolumeClaimName?: string; volumeSnapshotContentName?: string } };
  status?: {
    readyToUse?: boolean;
    boundVolumeSnapshotContentName?: string;
    restoreSize?: string;
    creationTime?: string;
    error?: { message?: string };
  };
}

export interface VolumeSnapshotContent extends KubeObject {
  spec: {
    driver: string;
    deletionPolicy?: string;
    source?: { snapshotHandle?: string };
    sourceVolumeMode?: string;
    volumeSnapshotClassName?: string;
    volumeSnapshotRef: { name?: string; namespace?: string; uid?: string };
  };
  status?: { snapshotHandle?: string; restoreSize?: number; error?: { message?: string } };
}

export const isTerminating = (object: KubeObject): boolean => Boolean(object.metadata.deletionTimestamp);

export interface CustomResourceDefinition extends KubeObject {
  status?: { conditions?: { type: string; status: string }[] | null };
}
