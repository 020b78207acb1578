import { classFits } from '../../lib/backends/ownership.ts';
import { digest } from '../../lib/digest.ts';
import type { Claim, VolumeAttributesClass } from '../../lib/kube/objects.ts';
import type { Observed } from './observe.ts';
import { withTagsByName } from './partial-parameters.ts';
import { type LastModification, mayBeRunning } from './state.ts';

export type ModifyStep =
  | { kind: 'modify'; to: VolumeAttributesClass }
  /** The class in the spec cannot be used. */
  | { kind: 'pending'; why: string }
  /** An uncertain call must be repeated, but its class can no longer be used. */
  | { kind: 'stuck'; why: string }
  /** The spec names no class any more, so there is nothing to send. The failure stays in the status. */
  | { kind: 'give up' }
  /** The spec names the current class again, and `rollback: cancel` allows that without a call. */
  | { kind: 'cancel' };

/** The names of a claim's VolumeAttributesClasses, with the empty string for none. */
interface ClassStatus {
  spec: string;
  current: string;
  target: string;
  /** Pending, InProgress or Infeasible. */
  state: string | undefined;
}

export function classStatusOf({ spec, status }: Claim): ClassStatus {
  return {
    spec: spec.volumeAttributesClassName ?? '',
    current: status?.currentVolumeAttributesClassName ?? '',
    target: status?.modifyVolumeStatus?.targetVolumeAttributesClassName ?? '',
    state: status?.modifyVolumeStatus?.status,
  };
}

export function wantsModification(claim: Claim): boolean {
  const { spec, current, state } = classStatusOf(claim);
  if (claim.status?.phase !== 'Bound') return false;
  if (spec) return state !== undefined || spec !== current;
  return state === 'InProgress' || (claim.status.conditions ?? []).some(({ type }) => type === 'ModifyingVolume');
}

/** The classes that the next step may need. After a failed change, the current one has the values to put back. */
export function classesToRead(claim: Claim): string[] {
  const { spec, current, target } = classStatusOf(claim);
  return wantsModification(claim) ? [...new Set([spec, target, target && current])].filter(Boolean) : [];
}

export function classNamed({ classes }: Observed, name: string): VolumeAttributesClass | undefined {
  return classes.find(({ metadata }) => metadata.name === name);
}

export function modificationUncertain(claim: Claim, last: LastModification | undefined): boolean {
  const { state, target } = classStatusOf(claim);
  return state === 'InProgress' && target !== '' && mayBeRunning(last, target);
}

function modifyTo(observed: Observed, name: string, otherwise: 'pending' | 'stuck'): ModifyStep {
  const to = classNamed(observed, name);
  if (!to) return { kind: otherwise, why: `VolumeAttributesClass "${name}" does not exist` };
  if (observed.pv.spec.awsElasticBlockStore) {
    return { kind: otherwise, why: `an in-tree volume cannot have the VolumeAttributesClass "${name}"` };
  }
  if (classFits(observed.driver, to.driverName)) return { kind: 'modify', to };
  const why = `VolumeAttributesClass "${name}" is for driver ${to.driverName}, but the volume belongs to ${observed.driver}`;
  return { kind: otherwise, why };
}

/** Returns the modification's next step. The first rule that matches wins. `nextTask` says when the step is due. */
export function modifyStep(observed: Observed, last: LastModification | undefined): ModifyStep | undefined {
  const { claim, settings } = observed;
  const { spec, current, target, state } = classStatusOf(claim);
  const goingBack = spec === current && target !== current;

  if (!wantsModification(claim)) return undefined;
  if (!spec && state !== 'InProgress') return { kind: 'give up' };
  if (!spec || modificationUncertain(claim, last)) return modifyTo(observed, target, 'stuck');
  if (goingBack && state === 'Infeasible' && !last?.partial && settings.rollback === 'cancel') {
    return { kind: 'cancel' };
  }
  return modifyTo(observed, spec, 'pending');
}

export const parametersHash = ({ parameters }: VolumeAttributesClass): string => digest(parameters ?? {});

/** The ledger's record of the modification, just before a call for `to` is made. */
export function modificationToRecord(
  observed: Observed,
  last: LastModification | undefined,
  to: VolumeAttributesClass,
): LastModification {
  const { state, target } = classStatusOf(observed.claim);
  const uncertain = modificationUncertain(observed.claim, last);
  // The ledger entry may be older than a success, so the claim's status decides whether anything is unfinished.
  const known = target ? last : undefined;
  const sent = [classNamed(observed, target), to].flatMap((sent) =>
    Object.keys(withTagsByName(observed.pv, sent?.parameters)),
  );
  return {
    target: to.metadata.name,
    parametersHash: parametersHash(to),
    from: observed.pv.spec.volumeAttributesClassName ?? '',
    uncertain,
    keys: [...new Set([...(known?.keys ?? []), ...sent])],
    partial: uncertain || (known?.partial ?? (target !== '' && state !== 'Infeasible')),
  };
}
