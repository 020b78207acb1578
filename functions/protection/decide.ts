import type { ClusterSettings } from '../../lib/config/schema.ts';
import { describeClaim, describeVolume } from '../../lib/hold/names.ts';
import { attributesClassesOf, claimsNamedBy } from '../../lib/kube/claims.ts';
import { hasFinalizer } from '../../lib/kube/finalizers.ts';
import { type Claim, isTerminating, type KubeObject, type PersistentVolume, type Pod } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import type { Index } from '../../lib/runtime/view.ts';
import { CLASS } from './kinds.ts';
import { protectionSettings } from './settings.ts';

export type Need = 'add' | 'release';

/** With `builtins: on`, Kubernetes' own admission plugin and controllers add the finalizers. */
export function addsFinalizers(settings: ClusterSettings): boolean {
  return !settings.builtins && protectionSettings.of(settings).mode === 'full';
}

export function needOf(object: KubeObject, finalizer: string, settings: ClusterSettings): Need | undefined {
  if (isTerminating(object)) return hasFinalizer(object, finalizer) ? 'release' : undefined;
  // Kubernetes 1.31 has VolumeAttributesClasses, but nothing that protects them.
  const adds = addsFinalizers(finalizer === CLASS.finalizer ? { ...settings, builtins: false } : settings);
  return adds && !hasFinalizer(object, finalizer) ? 'add' : undefined;
}

/** An unscheduled pod does not count as a user: the scheduler and the kubelet refuse a terminating claim. */
export function claimsUsedBy(pod: Pod): { name: string; ephemeral: boolean }[] {
  if (!pod.spec.nodeName) return [];
  const shutDown = isTerminating(pod) && pod.metadata.deletionGracePeriodSeconds === 0;
  return claimsNamedBy(pod).filter(({ ephemeral }) => !(ephemeral && shutDown));
}

/** What is kept of a pod that uses a claim. */
interface ClaimUser {
  name: string;
  uid: string;
  uses: { name: string; ephemeral: boolean }[];
}

export function claimUserOf(pod: Pod): ClaimUser | undefined {
  const uses = claimsUsedBy(pod);
  return uses.length > 0 ? { name: pod.metadata.name, uid: pod.metadata.uid, uses } : undefined;
}

/** `users` are those of the claim's namespace. */
export function claimDependents({ metadata }: Claim, users: readonly ClaimUser[]): string[] {
  const controller = metadata.ownerReferences?.find((owner) => owner.controller)?.uid;
  const holds = ({ uid, uses }: ClaimUser): boolean =>
    uses.some(({ name, ephemeral }) => name === metadata.name && (!ephemeral || controller === uid));
  return users.filter(holds).map(({ name }) => `Pod ${metadata.namespace}/${name}`);
}

export function volumeDependents({ spec, status }: PersistentVolume): string[] {
  return status?.phase === 'Bound' ? [describeClaim(spec.claimRef ?? {})] : [];
}

export const CLAIMS_BY_CLASS: Index<Claim> = {
  name: 'claims-by-class',
  resource: claims,
  keys: attributesClassesOf,
  describe: ({ metadata }) => describeClaim(metadata),
};

export const VOLUMES_BY_CLASS: Index<PersistentVolume> = {
  name: 'pv-by-class',
  resource: persistentVolumes,
  keys: ({ spec }) => (spec.volumeAttributesClassName ? [spec.volumeAttributesClassName] : []),
  describe: describeVolume,
};
