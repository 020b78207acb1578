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

type ConditionChanges = Record<string, { reason?: string; message?: string } | null>;

/** Tells the kubelet that a volume needs no expansion on the node. */
const NO_NODE_EXPANSION = 'volume.kubernetes.io/node-expansion-not-required';
const NOT_MODIFYING = { ModifyingVolume: null, ModifyVolumeError: null };
const NOT_RESIZING = {
  Resizing: null,
  FileSystemResizePending: null,
  ControllerResizeError: null,
  NodeResizeError: null,
};

/** Sets `fields` of the status, raises some conditions and removes some (`null`). The others stay as they are. */
function statusChange(fields: object, changes: ConditionChanges, annotations?: object): StatusChange {
  const raised = Object.entries(changes).flatMap(([type, text]) => (text ? [{ type, status: 'True', ...text }] : []));
  const removed = Object.keys(changes).filter((type) => changes[type] === null);
  return ({ status }, now) => ({
    ...(annotations && { metadata: { annotations } }),
    status: { ...fields, conditions: setConditions(removeConditions(status?.conditions, removed), raised, now) },
  });
}

const modifying = (status: string, targetVolumeAttributesClassName: string): object => ({
  modifyVolumeStatus: { status, targetVolumeAttributesClassName },
});

const resizing = (storage: string | null): object => ({ allocatedResourceStatuses: { storage } });

export const modificationPending = (): MergePatch => ({ status: { modifyVolumeStatus: { status: 'Pending' } } });

export const modificationGivenUp = statusChange({}, { ModifyingVolume: null });

/** With `annotations`, the quota webhook reviews the write, and refuses a class that exceeds the claim's budgets. */
export function modificationBegun(target: string, annotations?: Record<string, string>): StatusChange {
  const ModifyingVolume = { message: `The change to class "${target}" is not finished` };
  return statusChange(modifying('InProgress', target), { ModifyingVolume }, annotations);
}

export function modificationFailed(target: string, { code, details }: BackendError, infeasible: boolean): StatusChange {
  const ModifyVolumeError = { reason: code, message: details };
  return statusChange(modifying(infeasible ? 'Infeasible' : 'InProgress', target), { ModifyVolumeError });
}

export const describePartial = (left: string[]): string =>
  `A failed change may have set ${listNames(left, 20)}. No class has named that since, and no earlier value was put back. ` +
  `Apply a class that does, or check the volume and remove its PV's annotation ${PARTIAL_PARAMETERS}`;

/** `left` are the keys that may still have a failed change's values. */
const partiallyModified = (left: string[]): ConditionChanges => ({
  [PARTIALLY_MODIFIED]: left.length > 0 ? { reason: 'VolumeModifyPartial', message: describePartial(left) } : null,
});

export const partialCondition = (left: string[]): StatusChange => statusChange({}, partiallyModified(left));

export function modificationEnded(current: string, left: string[]): StatusChange {
  const fields = { currentVolumeAttributesClassName: current, modifyVolumeStatus: null };
  return statusChange(fields, { ...NOT_MODIFYING, ...partiallyModified(left) });
}

export function expansionBegun(bytes: bigint): StatusChange {
  return (claim, now) => {
    const { allocated, requested } = sizesOf(claim);
    const stale = allocated === bytes ? {} : NOT_RESIZING;
    const storage = bytes === requested ? claim.spec.resources?.requests?.storage : formatBytes(bytes);
    const fields = { allocatedResources: { storage }, ...resizing('ControllerResizeInProgress') };
    return statusChange(fields, { ...stale, Resizing: {} }, { [NO_NODE_EXPANSION]: null })(claim, now);
  };
}

export function expansionFailed({ code, message }: BackendError, infeasible: boolean): StatusChange {
  const state = infeasible ? 'ControllerResizeInfeasible' : 'ControllerResizeInProgress';
  return statusChange(resizing(state), { ControllerResizeError: { reason: code, message } });
}

export function expansionEnded({ bytes, nodeExpansionRequired }: Expansion): StatusChange {
  if (nodeExpansionRequired) {
    const FileSystemResizePending = { message: 'The file system grows on the node, once a pod uses the claim' };
    return statusChange(resizing('NodeResizePending'), { ControllerResizeError: null, FileSystemResizePending });
  }
  const fields = { capacity: { storage: formatBytes(bytes) }, ...resizing(null) };
  return statusChange(fields, NOT_RESIZING, { [NO_NODE_EXPANSION]: 'true' });
}
