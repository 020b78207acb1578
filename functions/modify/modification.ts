import { classFits } from '../../lib/backends/ownership.ts';
import { digest } from '../../lib/digest.ts';
import type { Claim, VolumeAttributesClass } from '../../lib/kube/objects.ts';
import { mayBeRunning } from './last-call.ts';
import type { Observed } from './observe.ts';
import { bySetting } from './partial.ts';
import type { LastModification } from './state.ts';

export type ModifyStep =
  | { kind: 'modify'; to: VolumeAttributesClass }
  /** The wanted class cannot be used. */
  | { kind: 'pending'; why: string }
  /** The class that must be sent again cannot be used. */
  | { kind: 'stuck'; why: string }
  /** Back to no class: there is nothing to send, and the failure stays visible. */
  | { kind: 'give up' }
  /** Back to the current class without a call. */
  | { kind: 'cancel' };

interface Terms {
  spec: string;
  current: string;
  target: string;
  /** Pending, InProgress or Infeasible. */
  state: string | undefined;
}

export function termsOf({ spec, status }: Claim): Terms {
  return {
    spec: spec.volumeAttributesClassName ?? '',
    current: status?.currentVolumeAttributesClassName ?? '',
    target: status?.modifyVolumeStatus?.targetVolumeAttributesClassName ?? '',
    state: status?.modifyVolumeStatus?.status,
  };
}

export function wantsModification(claim: Claim): boolean {
  const { spec, current, state } = termsOf(claim);
  if (claim.status?.phase !== 'Bound') return false;
  if (spec) return state !== undefined || spec !== current;
  return state === 'InProgress' || (claim.status.conditions ?? []).some(({ type }) => type === 'ModifyingVolume');
}

/** The classes that the next step may send. After a failed change, some values of the current one may go with it. */
export function classesInPlay(claim: Claim): string[] {
  const { spec, current, target } = termsOf(claim);
  return wantsModification(claim) ? [...new Set([spec, target, target && current])].filter(Boolean) : [];
}

export function classNamed({ classes }: Observed, name: string): VolumeAttributesClass | undefined {
  return classes.find(({ metadata }) => metadata.name === name);
}

export function modificationUncertain(claim: Claim, last: LastModification | undefined): boolean {
  const { state, target } = termsOf(claim);
  return state === 'InProgress' && target !== '' && mayBeRunning(last, target);
}

function send(observed: Observed, name: string, otherwise: 'pending' | 'stuck'): ModifyStep {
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
  const { spec, current, target, state } = termsOf(claim);
  const goingBack = spec === current && target !== current;

  if (!wantsModification(claim)) return undefined;
  if (!spec && state !== 'InProgress') return { kind: 'give up' };
  if (!spec || modificationUncertain(claim, last)) return send(observed, target, 'stuck');
  if (goingBack && state === 'Infeasible' && !last?.partial && settings.rollback === 'cancel') {
    return { kind: 'cancel' };
  }
  return send(observed, spec, 'pending');
}

export const parametersHash = ({ parameters }: VolumeAttributesClass): string => digest(parameters ?? {});

/** What is known of the unfinished modification as a call for `to` is about to be made. */
export function beforeModifying(
  observed: Observed,
  last: LastModification | undefined,
  to: VolumeAttributesClass,
): LastModification {
  const { state, target } = termsOf(observed.claim);
  const uncertain = modificationUncertain(observed.claim, last);
  // The ledger entry may be older than a success, so the claim's status decides whether anything is unfinished.
  const known = target ? last : undefined;
  const sent = [classNamed(observed, target), to].flatMap((sent) =>
    Object.keys(bySetting(observed.pv, sent?.parameters)),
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
