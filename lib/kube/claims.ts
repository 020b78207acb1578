import type { Claim, Pod, StorageClass } from './objects.ts';

export function storageClassOf(claim: Claim): string {
  return claim.metadata.annotations?.['volume.beta.kubernetes.io/storage-class'] ?? claim.spec.storageClassName ?? '';
}

/** The VolumeAttributesClasses that a claim wants, has, or is on its way to. */
export function attributesClassesOf({ spec, status }: Claim): string[] {
  const names = [
    spec.volumeAttributesClassName,
    status?.currentVolumeAttributesClassName,
    status?.modifyVolumeStatus?.targetVolumeAttributesClassName,
  ];
  return [...new Set(names.filter((name): name is string => Boolean(name)))];
}

/** The claims that a pod's volumes name. An ephemeral volume's claim is the pod's only if the pod controls it. */
export function claimsNamedBy(pod: Pod): { name: string; ephemeral: boolean }[] {
  return (pod.spec.volumes ?? []).flatMap((volume) => {
    const ephemeral = Boolean(volume.ephemeral);
    const name = ephemeral ? `${pod.metadata.name}-${volume.name}` : volume.persistentVolumeClaim?.claimName;
    return name ? [{ name, ephemeral }] : [];
  });
}

export const PROVISIONER_KEYS = [
  'volume.kubernetes.io/storage-provisioner',
  'volume.beta.kubernetes.io/storage-provisioner',
] as const;

/** The provisioner that Kubernetes has asked for a volume for this claim. */
export const requestedProvisioner = ({ metadata: { annotations } }: Claim): string | undefined =>
  annotations?.[PROVISIONER_KEYS[0]] ?? annotations?.[PROVISIONER_KEYS[1]];

export const DEFAULT_CLASS = 'storageclass.kubernetes.io/is-default-class';
const BETA_DEFAULT_CLASS = 'storageclass.beta.kubernetes.io/is-default-class';

/** Whether Kubernetes gives this class to claims that name none. */
export function isDefaultClass({ metadata: { annotations = {} } }: StorageClass): boolean {
  return annotations[DEFAULT_CLASS] === 'true' || annotations[BETA_DEFAULT_CLASS] === 'true';
}
