import { count } from '../../../lib/commands/format.ts';
import type { Subject } from '../../../lib/commands/hooks.ts';
import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import type { Claim, KubeObject } from '../../../lib/kube/objects.ts';
import { isTerminating } from '../../../lib/kube/objects.ts';
import { parseBytes } from '../../../lib/kube/quantity.ts';
import { claims, type Resource } from '../../../lib/kube/resources.ts';
import type { Target } from '../../target/target.ts';

export interface Survey {
  findings: string[];
  /** The objects that hold the answer. Each is explained in turn. */
  related: Subject[];
}

/** Leads from an object that no controller of Stowage's reconciles to those that they do. It only reads. */
export interface Surveyor<T extends KubeObject = KubeObject> {
  resource: Resource<T>;
  survey(target: Target, object: T): Promise<Survey>;
}

export const subjectOf = (
  resource: Resource,
  { namespace = '', name }: { namespace?: string; name: string },
): Subject => ({
  resource,
  kind: resource.kind,
  namespace,
  name,
});

export const claimSubject = ({ metadata }: Claim): Subject => subjectOf(claims, metadata);

function isShortOfItsRequest({ spec, status }: Claim): boolean {
  try {
    return parseBytes(spec.resources?.requests?.storage ?? 0) > parseBytes(status?.capacity?.storage ?? 0);
  } catch {
    // A request that is too large to read is above any capacity.
    return true;
  }
}

/** Bound, and neither being deleted, grown nor changed. */
export function isAtRest(claim: Claim): boolean {
  const { spec, status } = claim;
  const isChanging =
    Boolean(status?.modifyVolumeStatus) ||
    isShortOfItsRequest(claim) ||
    (spec.volumeAttributesClassName ?? '') !== (status?.currentVolumeAttributesClassName ?? '');
  return status?.phase === 'Bound' && !isTerminating(claim) && !isChanging;
}

/** Counts the claims, and leads to those that are not at rest. */
export function surveyClaims(listed: readonly Claim[]): Survey {
  const all = listed.filter(({ metadata }) => metadata.namespace !== TRASH_NAMESPACE);
  const held = listed.length - all.length;
  const troubled = all.filter((claim) => !isAtRest(claim));
  const atRest = all.length - troubled.length;
  return {
    findings: [
      `It has ${count(all.length, 'claim')}, ${atRest} of them Bound and at rest`,
      ...(held > 0 ? [`It has ${count(held, 'held volume')}, which stowage trash list shows`] : []),
    ],
    related: troubled.map(claimSubject),
  };
}
