import { listNames } from '../../lib/kube/events.ts';
import type { Claim } from '../../lib/kube/objects.ts';
import { parseBytes } from '../../lib/quantity.ts';
import { type LastExpansion, mayBeRunning } from './memory.ts';
import type { Situation } from './situation.ts';

export type ExpandStep =
  | { kind: 'expand'; bytes: bigint }
  | { kind: 'in use'; why: string }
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

/** False while it is the kubelet's turn, even if the user has asked for more meanwhile. */
export function wantsExpansion(claim: Claim): boolean {
  if (claim.status?.phase !== 'Bound') return false;
  const { requested, capacity, state } = sizesOf(claim);
  const nodesTurn = state
    ? state === 'NodeResizePending' || state === 'NodeResizeInProgress'
    : (claim.status.conditions ?? []).some(({ type }) => type === 'FileSystemResizePending');
  return requested > capacity && !nodesTurn;
}

export function expansionUncertain(claim: Claim, last: LastExpansion | undefined): boolean {
  const { state, allocated } = sizesOf(claim);
  return state === 'ControllerResizeInProgress' && mayBeRunning(last, String(allocated));
}

/** The state machine: the first rule that matches wins. When a step is due is for `plan` to say. */
export function expandStep({ claim, users }: Situation, last: LastExpansion | undefined): ExpandStep | undefined {
  if (!wantsExpansion(claim)) return undefined;
  const { requested, allocated, state } = sizesOf(claim);

  if (expansionUncertain(claim, last)) return { kind: 'expand', bytes: allocated };
  if (state === 'NodeResizeInfeasible') {
    return { kind: last?.heldBy === 'node' ? 'expand' : 'node refused', bytes: allocated };
  }
  if (users.length > 0) {
    return { kind: 'in use', why: `The driver cannot expand a volume in use: waiting for Pod ${listNames(users)}` };
  }
  return { kind: 'expand', bytes: requested };
}
