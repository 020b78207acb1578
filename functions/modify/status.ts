import type { BackendError, Expansion } from '../../lib/backends/backend.ts';
import type { MergePatch } from '../../lib/kube/client.ts';
import { removeConditions, setConditions } from '../../lib/kube/conditions.ts';
import type { Claim } from '../../lib/kube/objects.ts';
import { formatBytes } from '../../lib/kube/quantity.ts';
import { listNames } from '../../lib/list-names.ts';
import { sizesOf } from './expansion.ts';
import { PARTIAL_PARAMETERS, PARTIALLY_MODIFIED } from './names.ts';

/** A change to a claim's status. `now` dates the conditions that it raises. */
export type StatusChange = (claim: Claim, now: number) => MergePatch;

type Raised = { reason?: string; message?: string };

/** Tells the kubelet that a volume needs no expansion on the node. */
const NO_NODE_EXPANSION = 'volume.kubernetes.io/node-expansion-not-required';
const NOT_MODIFYING = { ModifyingVolume: null, ModifyVolumeError: null };
const NOT_RESIZING = {
  Resizing: null,
  FileSystemResizePending: null,
  ControllerResizeError: null,
  NodeResizeError: null,
};

/** The claim's conditions, with some raised and some (`null`) removed. The others stay as they are. */
function conditions({ status }: Claim, now: number, changes: Record<string, Raised | null>): object[] {
  const raised = Object.entries(changes).flatMap(([type, fields]) =>
    fields ? [{ type, status: 'True', ...fields }] : [],
  );
  const removed = Object.keys(changes).filter((type) => changes[type] === null);
  return setConditions(removeConditions(status?.conditions, removed), raised, now);
}

export const modificationPending = (): MergePatch => ({ status: { modifyVolumeStatus: { status: 'Pending' } } });

export const modificationGivenUp: StatusChange = (claim, now) => ({
  status: { conditions: conditions(claim, now, { ModifyingVolume: null }) },
});

/** With `annotations`, the quota webhook reviews the write, and refuses a class that exceeds the claim's budgets. */
export function modificationBegun(target: string, annotations?: Record<string, string>): StatusChange {
  const ModifyingVolume = { message: `The change to class "${target}" is not finished` };
  return (claim, now) => ({
    ...(annotations && { metadata: { annotations } }),
    status: {
      modifyVolumeStatus: { status: 'InProgress', targetVolumeAttributesClassName: target },
      conditions: conditions(claim, now, { ModifyingVolume }),
    },
  });
}

export function modificationFailed(target: string, { code, details }: BackendError, infeasible: boolean): StatusChange {
  return (claim, now) => ({
    status: {
      modifyVolumeStatus: { status: infeasible ? 'Infeasible' : 'InProgress', targetVolumeAttributesClassName: target },
      conditions: conditions(claim, now, { ModifyVolumeError: { reason: code, message: details } }),
    },
  });
}

export const describePartial = (left: string[]): string =>
  `A failed change may have set ${listNames(left, 20)}. No class has named that since, and no earlier value was put back. ` +
  `Apply a class that does, or check the volume and remove its PV's annotation ${PARTIAL_PARAMETERS}`;

/** `left` are the keys that may still have a failed change's values. */
const partiallyModified = (left: string[]): Record<string, Raised | null> => ({
  [PARTIALLY_MODIFIED]: left.length > 0 ? { reason: 'VolumeModifyPartial', message: describePartial(left) } : null,
});

export function partialCondition(left: string[]): StatusChange {
  return (claim, now) => ({ status: { conditions: conditions(claim, now, partiallyModified(left)) } });
}

export function modificationEnded(current: string, left: string[]): StatusChange {
  return (claim, now) => ({
    status: {
      currentVolumeAttributesClassName: current,
      modifyVolumeStatus: null,
      conditions: conditions(claim, now, { ...NOT_MODIFYING, ...partiallyModified(left) }),
    },
  });
}

export function expansionBegun(bytes: bigint): StatusChange {
  return (claim, now) => {
    const { allocated, requested } = sizesOf(claim);
    const stale = allocated === bytes ? {} : NOT_RESIZING;
    const storage = bytes === requested ? claim.spec.resources?.requests?.storage : formatBytes(bytes);
    return {
      metadata: { annotations: { [NO_NODE_EXPANSION]: null } },
      status: {
        allocatedResources: { storage },
        allocatedResourceStatuses: { storage: 'ControllerResizeInProgress' },
        conditions: conditions(claim, now, { ...stale, Resizing: {} }),
      },
    };
  };
}

export function expansionFailed({ code, message }: BackendError, infeasible: boolean): StatusChange {
  return (claim, now) => ({
    status: {
      allocatedResourceStatuses: { storage: infeasible ? 'ControllerResizeInfeasible' : 'ControllerResizeInProgress' },
      conditions: conditions(claim, now, { ControllerResizeError: { reason: code, message } }),
    },
  });
}

export function expansionEnded({ bytes, nodeExpansionRequired }: Expansion): StatusChange {
  const FileSystemResizePending = { message: 'The file system grows on the node, once a pod uses the claim' };
  if (nodeExpansionRequired) {
    return (claim, now) => ({
      status: {
        allocatedResourceStatuses: { storage: 'NodeResizePending' },
        conditions: conditions(claim, now, { ControllerResizeError: null, FileSystemResizePending }),
      },
    });
  }
  return (claim, now) => ({
    metadata: { annotations: { [NO_NODE_EXPANSION]: 'true' } },
    status: {
      capacity: { storage: formatBytes(bytes) },
      allocatedResourceStatuses: { storage: null },
      conditions: conditions(claim, now, NOT_RESIZING),
    },
  });
}
