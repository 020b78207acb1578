import type { Claim, PersistentVolume } from '../../lib/kube/objects.ts';
import { MAX_INT64, parseBytes } from '../../lib/kube/quantity.ts';
import { listNames } from '../../lib/list-names.ts';
import { PRE_RESIZE_CAPACITY } from './names.ts';
import type { Observed } from './observe.ts';
import { type LastExpansion, mayBeRunning } from './state.ts';

export type ExpandStep =
  | { kind: 'expand'; bytes: bigint }
  | { kind: 'in use'; why: string }
  /** CSI cannot express the size. */
  | { kind: 'too large' }
  /** The kubelet reported NodeResizeInfeasible. It tries again only if the expansion is repeated, after a backoff. */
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

/** Whether the kubelet has yet to expand the file system. Older resizers and API servers show only the condition. */
export function awaitsNode({ status }: Claim): boolean {
  const state = status?.allocatedResourceStatuses?.storage;
  if (state) return state === 'NodeResizePending' || state === 'NodeResizeInProgress';
  return (status?.conditions ?? []).some(({ type }) => type === 'FileSystemResizePending');
}

export function expansionUncertain(claim: Claim, last: LastExpansion | undefined): boolean {
  const { state, allocated } = sizesOf(claim);
  // Before Kubernetes 1.32 the API server drops the state, and only the condition is left.
  const isResizing = Boolean(claim.status?.conditions?.some(({ type }) => type === 'Resizing')) && !awaitsNode(claim);
  return (state ? state === 'ControllerResizeInProgress' : isResizing) && mayBeRunning(last, String(allocated));
}

/** Returns the expansion's next step. The first rule that matches wins. `nextTask` says when the step is due. */
export function expandStep({ claim, pv, podNames }: Observed, last: LastExpansion | undefined): ExpandStep | undefined {
  if (!wantsExpansion(claim)) return undefined;
  const { requested, allocated, state } = sizesOf(claim);
  const sendable = (bytes: bigint): ExpandStep =>
    bytes > MAX_INT64 ? { kind: 'too large' } : { kind: 'expand', bytes };

  if (expansionUncertain(claim, last)) return sendable(allocated);
  // The kubelet expands to the PV's capacity, so it would never finish if that is too small, as in an older backup.
  if (awaitsNode(claim)) return capacityOf(pv) >= allocated ? undefined : sendable(allocated);
  if (requested > MAX_INT64) return { kind: 'too large' };
  if (state === 'NodeResizeInfeasible') {
    return { kind: last?.heldBy === 'node' ? 'expand' : 'node refused', bytes: allocated };
  }
  if (podNames.length > 0) {
    return { kind: 'in use', why: `The driver cannot expand a volume in use: waiting for Pod ${listNames(podNames)}` };
  }
  return { kind: 'expand', bytes: requested };
}

export const preResizeCapacityOf = ({ metadata }: PersistentVolume): string | undefined =>
  metadata.annotations?.[PRE_RESIZE_CAPACITY];

export const capacityOf = ({ spec }: PersistentVolume): bigint => parseBytes(spec.capacity?.storage ?? 0);

/** Whether an earlier expansion still waits for the node. Only the claim's capacity can show that it has ended. */
export function needsNodeExpansion(pv: PersistentVolume, claim: Claim | undefined): boolean {
  return preResizeCapacityOf(pv) !== undefined && parseBytes(claim?.status?.capacity?.storage ?? 0) < capacityOf(pv);
}

/** The last known size of the file system, for `PRE_RESIZE_CAPACITY`. `pv` must not have its new capacity yet. */
export function fileSystemSize(pv: PersistentVolume, claim: Claim | undefined): string | undefined {
  return claim?.status?.capacity?.storage ?? preResizeCapacityOf(pv) ?? pv.spec.capacity?.storage;
}
