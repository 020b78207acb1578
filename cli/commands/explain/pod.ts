import type { TenantScope } from '../../../lib/commands/hooks.ts';
import { claimsNamedBy } from '../../../lib/kube/claims.ts';
import type { Claim, Pod, VolumeAttachment } from '../../../lib/kube/objects.ts';
import { constraintsOf, nodeInfoOf, volumeAffinityOf } from '../../../lib/kube/placement.ts';
import { claims, nodes, persistentVolumes, pods, volumeAttachments } from '../../../lib/kube/resources.ts';
import { awaitsNode, describePlace, describeZones, type PlacedVolume, whyStranded } from '../stranded.ts';
import { type KindExplainer, subjectOf } from './survey.ts';

function describeAttachment({ spec, status }: VolumeAttachment): string {
  const error = status?.attachError?.message ?? status?.detachError?.message;
  const state = status?.attached ? 'is attached' : 'is not yet attached';
  return `The PV ${spec.source.persistentVolumeName} ${state} to node ${spec.nodeName}${error ? `. Its attacher says: ${error}` : ''}`;
}

export function readAttachments(
  { kube, skipped }: TenantScope,
  pvNames: (string | undefined)[],
): Promise<readonly string[]> {
  const wanted = new Set(pvNames.filter(Boolean));
  const describe = (attachment: VolumeAttachment): string | undefined =>
    wanted.has(attachment.spec.source.persistentVolumeName) ? describeAttachment(attachment) : undefined;
  return skipped.or([], 'The VolumeAttachments', () =>
    wanted.size > 0 ? kube.listAs(volumeAttachments, {}, describe) : [],
  );
}

/** Where its volumes are and where the nodes are, as far as the user may read them. */
async function aboutPlacement(
  { kube, skipped }: TenantScope,
  pod: Pod,
  used: (Claim | undefined)[],
): Promise<string[]> {
  const placeOf = async (claim: Claim | undefined): Promise<PlacedVolume[]> => {
    const name = claim?.status?.phase === 'Bound' && claim.spec.volumeName;
    const pv = name && (await skipped.or(undefined, "Its volumes' zones", () => kube.get(persistentVolumes, { name })));
    const reach = pv && volumeAffinityOf(pv);
    return reach ? [{ claim: claim.metadata.name, reach }] : [];
  };
  const volumes = (await Promise.all(used.map(placeOf))).flat();
  if (volumes.length === 0) return [];
  const traits = await skipped.or(undefined, 'The nodes', () => kube.listAs(nodes, {}, nodeInfoOf));
  const stranded = whyStranded(constraintsOf(pod), volumes, traits);
  return stranded ? [stranded] : [...volumes.map(describePlace), ...(traits ? [describeZones(traits)] : [])];
}

export const podExplainer: KindExplainer<Pod> = {
  resource: { ...pods, shortName: 'po', namespaced: true },
  async survey(target, pod) {
    const { namespace } = pod.metadata;
    const related = claimsNamedBy(pod).map(({ name }) => subjectOf(claims, { namespace, name }));
    const used = await Promise.all(related.map((subject) => target.kube.get(claims, subject)));
    const pvNames = used.map((claim) => claim?.spec.volumeName);
    const findings = [
      pod.spec.nodeName ? `It is on node ${pod.spec.nodeName}` : 'It has not been scheduled',
      ...(awaitsNode(pod) ? await aboutPlacement(target, pod, used) : []),
      ...(related.length === 0 ? ['It uses no claim, so Stowage has no part in it'] : []),
      ...(await readAttachments(target, pvNames)),
    ];
    return { findings, related };
  },
};
