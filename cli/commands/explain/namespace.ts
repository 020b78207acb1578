import { given } from '../../../lib/commands/format.ts';
import type { Condition } from '../../../lib/kube/conditions.ts';
import { isTerminating, type KubeObject, type Pod } from '../../../lib/kube/objects.ts';
import { claims, namespaces, pods, snapshots } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import { type KindExplainer, subjectOf, surveyClaims } from './survey.ts';

function whatHolds({ metadata: { name, finalizers }, spec }: Pod): string {
  if (finalizers?.length) return `${name} (its finalizers: ${finalizers.join(', ')})`;
  return spec.nodeName ? `${name} (until the kubelet of ${spec.nodeName} has stopped it)` : name;
}

/** Kubernetes names the resources that remain, but not their objects. */
function howToListRemains({
  metadata,
  status,
}: KubeObject & { status?: { conditions?: Condition[] } }): string | undefined {
  const message = status?.conditions?.find(({ type }) => type === 'NamespaceContentRemaining')?.message ?? '';
  const resources = [...message.matchAll(/([-.\w]+?)\.? has \d+ resource instances/g)].map(([, name]) => name);
  if (resources.length === 0) return undefined;
  const columns = 'KIND:.kind,NAME:.metadata.name,FINALIZERS:.metadata.finalizers';
  return `To list what remains: kubectl get ${resources.join(',')} -n ${metadata.name} -o custom-columns=${columns}`;
}

export const namespaceExplainer: KindExplainer = {
  resource: { ...namespaces, shortName: 'ns' },
  async survey(scope, object) {
    const { kube, skipped } = scope;
    const namespace = object.metadata.name;
    const own = await surveyClaims(scope, await kube.list(claims, { namespace }));
    if (!isTerminating(object)) return own;
    const [staying, copies] = await Promise.all([
      skipped.or([], 'Its pods', () => kube.listAs(pods, { namespace }, whatHolds)),
      skipped.or([], 'Its VolumeSnapshots', () => kube.list(snapshots, { namespace, metadataOnly: true })),
    ]);
    const waitsForPods = staying.length > 0 && `Its deletion waits for Pod ${listNames(staying)}`;
    return {
      findings: given([...own.findings, waitsForPods, howToListRemains(object)]),
      related: [...own.related, ...copies.map(({ metadata }) => subjectOf(snapshots, metadata))],
    };
  },
};
