import type { Draft, KubeObject } from '../../../lib/kube/objects.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import type { DraftVolume } from '../../pv-save/api.ts';

/** A PV, a snapshot, an unfinished ledger entry or a claim without a PV, which may need a class or a Secret. */
export interface Dependent {
  name: string;
  /** The keys of the classes and Secrets that it needs. */
  uses: string[];
  /** There is no PV to say which Secrets it needs, so it may need any that its class names. */
  withoutPv?: boolean;
}

export interface SnapshotContent extends KubeObject {
  spec?: { volumeSnapshotClassName?: string; volumeGroupSnapshotClassName?: string };
}

export const classKey = (kind: string, name: string | undefined): string[] =>
  name ? [describeKey({ kind, name })] : [];

export const secretKey = (ref: { name?: string; namespace?: string } | undefined): string[] =>
  ref?.name ? [describeKey({ kind: 'Secret', namespace: ref.namespace, name: ref.name })] : [];

/** Finds the Secrets that are named in pairs of annotations, `…-secret-name` and `…-secret-namespace`. */
function annotatedSecrets({ metadata: { annotations = {} } }: Draft<KubeObject>): string[] {
  return Object.entries(annotations)
    .filter(([key]) => key.endsWith('-secret-name'))
    .flatMap(([key, name]) => secretKey({ name, namespace: annotations[`${key}space`] }));
}

export function volumeDependencies(volume: DraftVolume): string[] {
  const { metadata, spec } = volume;
  const references = Object.entries(spec.csi ?? {}).filter(([field]) => field.endsWith('SecretRef'));
  const storageClass = metadata.annotations?.['volume.beta.kubernetes.io/storage-class'] ?? spec.storageClassName;
  return [
    ...classKey('StorageClass', storageClass),
    ...classKey('VolumeAttributesClass', spec.volumeAttributesClassName),
    ...references.flatMap(([, ref]) => secretKey(ref as { name?: string })),
    ...annotatedSecrets(volume),
  ];
}

export function contentDependencies(content: SnapshotContent): string[] {
  return [
    ...classKey('VolumeSnapshotClass', content.spec?.volumeSnapshotClassName),
    ...classKey('VolumeGroupSnapshotClass', content.spec?.volumeGroupSnapshotClassName),
    ...annotatedSecrets(content),
  ];
}

export const dependentsOf = (dependents: Dependent[], keys: string[]): Dependent[] =>
  dependents.filter(({ uses }) => uses.some((key) => keys.includes(key)));

/** Returns the dependents that need one of the client's Secrets. `classes` are the client's own. */
export function dependentsOfSecret(dependents: Dependent[], secret: string, classes: string[]): Dependent[] {
  return dependents.filter(({ uses, withoutPv }) =>
    uses.some((key) => key === secret || (withoutPv && classes.includes(key))),
  );
}
