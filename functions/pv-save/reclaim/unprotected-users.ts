import { claimsNamedBy } from '../../../lib/kube/claims.ts';
import type { Claim, PersistentVolume, Pod } from '../../../lib/kube/objects.ts';
import { pods } from '../../../lib/kube/resources.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';

interface User {
  name: string;
  createdAt: string;
  claims: string[];
}

function userOf(pod: Pod): User | undefined {
  const { name, creationTimestamp: createdAt = '' } = pod.metadata;
  const mayRun = pod.spec.nodeName && pod.status?.phase !== 'Succeeded' && pod.status?.phase !== 'Failed';
  const claims = mayRun ? claimsNamedBy(pod).map((claim) => claim.name) : [];
  return claims.length > 0 ? { name, createdAt, claims } : undefined;
}

/**
 * With `builtins: off`, a claim that is made and deleted while Stowage is down never has a protection finalizer, and so
 * goes from under its pods. Returns those pods. One that is older than `successor`, a new claim of the name, counts too.
 */
export async function findUnprotectedUsers(
  { kube, settings }: Scope,
  { spec: { claimRef } }: PersistentVolume,
  successor: Claim | undefined,
): Promise<string[]> {
  const { namespace, name = '', uid } = claimRef ?? {};
  if (settings.builtins || !namespace || successor?.metadata.uid === uid) return [];
  const since = successor?.metadata.creationTimestamp;
  return (await kube.listAs(pods, { namespace }, userOf))
    .filter(({ claims, createdAt }) => claims.includes(name) && (!since || createdAt < since))
    .map((user) => `${namespace}/${user.name}`);
}
