import type { Claim } from '../../lib/kube/objects.ts';
import { MAX_INT64, parseBytes } from '../../lib/kube/quantity.ts';
import { listNames } from '../../lib/list-names.ts';
import { mayBeRunning } from './last-call.ts';
import type { Observed } from './observe.ts';
import { capacityOf } from './pre-resize.ts';
import type { LastExpansion } from './state.ts';

export type ExpandStep =
  | { kind: 'expand'; bytes: bigint }
  | { kind: 'in use'; why: string }
  /** CSI cannot express the size. */
  | { kind: 'too large' }
  /** The kubelet tries again only when it is handed the volume anew, which follows a pause. */
  | { kind: 'node refused'; bytes: bigint };

interface Sizes {
  requested: bigint;
  capacity: bigint;
  /** The size of the expansion that was last begun. */
  allocated: bigint;
  state: string | undefined;
}

export function sizesOf({ spec, status }: Claim): Sizes {
  const requested = spec.resources?.requests?.storage ?? 0;
  return {
    requested: parseBytes(requested),
    capacity: parseBytes(status?.capacity?.storage ?? 0),
    allocated: parseBytes(status?.allocatedResources?.storage ?? requested),
    state: status?.allocatedResourceStatuses?.storage,
  };
}

export function wantsExpansion(claim: Claim): boolean {
  if (claim.status?.phase !== 'Bound') return false;
  const { requested, capacity } = sizesOf(claim);
  return requested > capacity;
}

/** Older resizers and API servers show this by the condition alone. */
export function isNodesTurn({ status }: Claim): boolean {
  const state = status?.allocatedResourceStatuses?.storage;
  if (state) return state === 'NodeResizePending' || state === 'NodeResizeInProgress';
  return (status?.conditions ?? []).some(({ type }) => type === 'FileSystemResizePending');
}

export function expansionUncertain(claim: Claim, last: LastExpansion | undefined): boolean {
  const { state, allocated } = sizesOf(claim);
  // Before Kubernetes 1.32 the API server drops the state, and only the condition is left.
  const isResizing = Boolean(claim.status?.conditions?.some(({ type }) => type === 'Resizing')) && !isNodesTurn(claim);
  return (state ? state === 'ControllerResizeInProgress' : isResizing) && mayBeRunning(last, String(allocated));
}

/** Returns the expansion's next step. The first rule that matches wins. `nextTask` says when the step is due. */
export function expandStep({ claim, pv, podNames }: Observed, last: LastExpansion | undefined): ExpandStep | undefined {
  if (!wantsExpansion(claim)) return undefined;
  const { requested, allocated, state } = sizesOf(claim);
  const sendable = (bytes: bigint): ExpandStep =>
    bytes > MAX_INT64 ? { kind: 'too large' } : { kind: 'expand', bytes };

  if (expansionUncertain(claim, last)) return sendable(allocated);
  // The kubelet goes by the PV, so it would never finish for one that is smaller, such as one from an older backup.
  if (isNodesTurn(claim)) return capacityOf(pv) >= allocated ? undefined : sendable(allocated);
  if (requested > MAX_INT64) return { kind: 'too large' };
  if (state === 'NodeResizeInfeasible') {
    return { kind: last?.heldBy === 'node' ? 'expand' : 'node refused', bytes: allocated };
  }
  if (podNames.length > 0) {
    return { kind: 'in use', why: `The driver cannot expand a volume in use: waiting for Pod ${listNames(podNames)}` };
  }
  return { kind: 'expand', bytes: requested };
}
