import type { ClusterSettings } from '../../lib/config/schema.ts';
import { attributesClassesOf, claimsNamedBy } from '../../lib/kube/claims.ts';
import { hasFinalizer } from '../../lib/kube/finalizers.ts';
import { type Claim, isTerminating, type KubeObject, type PersistentVolume, type Pod } from '../../lib/kube/objects.ts';
import { attributesClasses, claims, persistentVolumes, type Resource } from '../../lib/kube/resources.ts';

export interface Protected<T extends KubeObject = KubeObject> {
  resource: Resource<T>;
  finalizer: string;
}

export const CLAIM: Protected<Claim> = { resource: claims, finalizer: 'kubernetes.io/pvc-protection' };
export const VOLUME: Protected<PersistentVolume> = {
  resource: persistentVolumes,
  finalizer: 'kubernetes.io/pv-protection',
};
export const CLASS: Protected = { resource: attributesClasses, finalizer: 'kubernetes.io/vac-protection' };
export const PROTECTED: Protected[] = [CLAIM, VOLUME, CLASS];

export type Need = 'add' | 'release';

/** With the built-in plugin and controllers on, adding is theirs. */
export function addsFinalizers({ builtins, protection }: ClusterSettings): boolean {
  return !builtins && protection.mode === 'full';
}

export function needOf(object: KubeObject, finalizer: string, settings: ClusterSettings): Need | undefined {
  if (isTerminating(object)) return hasFinalizer(object, finalizer) ? 'release' : undefined;
  return addsFinalizers(settings) && !hasFinalizer(object, finalizer) ? 'add' : undefined;
}

/** An unscheduled pod holds nothing: the scheduler and the kubelet refuse a terminating claim. */
export function claimsHeldBy(pod: Pod): { name: string; ephemeral: boolean }[] {
  if (!pod.spec.nodeName) return [];
  const shutDown = isTerminating(pod) && pod.metadata.deletionGracePeriodSeconds === 0;
  return claimsNamedBy(pod).filter(({ ephemeral }) => !(ephemeral && shutDown));
}

export function claimHolders(claim: Claim, pods: readonly Pod[]): string[] {
  const controller = claim.metadata.ownerReferences?.find((owner) => owner.controller)?.uid;
  const holds = (pod: Pod): boolean =>
    claimsHeldBy(pod).some(
      ({ name, ephemeral }) => name === claim.metadata.name && (!ephemeral || controller === pod.metadata.uid),
    );
  return pods.filter(holds).map(({ metadata }) => `Pod ${metadata.namespace}/${metadata.name}`);
}

export function volumeHolders({ spec, status }: PersistentVolume): string[] {
  return status?.phase === 'Bound' ? [`PersistentVolumeClaim ${spec.claimRef?.namespace}/${spec.claimRef?.name}`] : [];
}

export function classHolders(
  name: string,
  allClaims: readonly Claim[],
  volumes: readonly PersistentVolume[],
): string[] {
  return [
    ...allClaims
      .filter((claim) => attributesClassesOf(claim).includes(name))
      .map(({ metadata }) => `PersistentVolumeClaim ${metadata.namespace}/${metadata.name}`),
    ...volumes
      .filter(({ spec }) => spec.volumeAttributesClassName === name)
      .map(({ metadata }) => `PersistentVolume ${metadata.name}`),
  ];
}
