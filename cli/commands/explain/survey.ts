import { whyVolumeIsLost } from '../../../lib/commands/findings.ts';
import { count, given } from '../../../lib/commands/format.ts';
import type { Subject, TenantScope } from '../../../lib/commands/hooks.ts';
import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { type Claim, isTerminating, type KubeObject } from '../../../lib/kube/objects.ts';
import { parseBytes } from '../../../lib/kube/quantity.ts';
import { readVolumes } from '../../../lib/kube/read-volumes.ts';
import { claims, type Resource } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';

export interface Survey {
  findings: string[];
  /** The objects that hold the answer. Each is explained in turn. */
  related: Subject[];
}

/** Explains a kind that Stowage does not reconcile, such as a pod, by finding its claims and PVs. It only reads. */
export interface KindExplainer<T extends KubeObject = KubeObject> {
  resource: Resource<T>;
  survey(scope: TenantScope, object: T): Promise<Survey>;
}

export function subjectOf(resource: Resource, { namespace = '', name }: { namespace?: string; name: string }): Subject {
  return { resource, kind: resource.kind, namespace, name };
}

/** Bound, and neither being deleted, grown nor changed. */
function isAtRest(claim: Claim): boolean {
  const { spec, status } = claim;
  const isChanging =
    Boolean(status?.modifyVolumeStatus) ||
    parseBytes(spec.resources?.requests?.storage ?? 0) > parseBytes(status?.capacity?.storage ?? 0) ||
    (spec.volumeAttributesClassName ?? '') !== (status?.currentVolumeAttributesClassName ?? '');
  return status?.phase === 'Bound' && !isTerminating(claim) && !isChanging;
}

/** Counts the claims, and leads to those that are not at rest. A claim's status alone does not show that it has a PV. */
export async function surveyClaims({ kube, skipped }: TenantScope, listed: readonly Claim[]): Promise<Survey> {
  const all = listed.filter(({ metadata }) => metadata.namespace !== TRASH_NAMESPACE);
  const held = listed.length - all.length;
  const names = all.filter(isAtRest).map(({ spec }) => spec.volumeName ?? '');
  // One PV is tried first, so that a user who may read none is refused once.
  const pvs = await skipped.or(undefined, "The claims' PVs", async () => {
    if (names.length > 1) await readVolumes(kube, names.slice(0, 1));
    return readVolumes(kube, names);
  });
  const lost = all.filter(
    (claim) =>
      claim.status?.phase === 'Lost' ||
      (pvs && isAtRest(claim) && whyVolumeIsLost(claim, pvs.get(claim.spec.volumeName ?? ''))),
  );
  const troubled = [...new Set([...lost, ...all.filter((claim) => !isAtRest(claim))])];
  const well = pvs ? 'Bound and at rest' : 'Bound by their status, to PVs that could not be checked';
  return {
    findings: given([
      `It has ${count(all.length, 'claim')}, ${all.length - troubled.length} of them ${well}`,
      lost.length > 0 &&
        `The PV of ${listNames(lost.map(({ metadata }) => metadata.name))} is gone, going or another's`,
      held > 0 && `It has ${count(held, 'held volume')}, which stowage trash list -A shows`,
    ]),
    related: troubled.map(({ metadata }) => subjectOf(claims, metadata)),
  };
}
