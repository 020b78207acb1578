import { EBS_DRIVER } from '../../../../lib/config/driver.ts';
import { storageClassOf } from '../../../../lib/kube/claims.ts';
import type { Claim } from '../../../../lib/kube/objects.ts';
import { claims } from '../../../../lib/kube/resources.ts';
import type { ClaimSummary } from '../inventory.ts';
import { pathOf } from '../inventory.ts';
import type { LabelKeys } from '../labels.ts';
import { bytesOf, ownerOf, summarize, timeOf } from './summarize.ts';

function changeOf({ metadata, spec, status = {} }: Claim): ClaimSummary['change'] {
  if (status.phase !== 'Bound') return undefined;
  const wanted = spec.resources?.requests?.storage;
  const grows = (bytesOf(wanted) ?? 0) > (bytesOf(status.capacity?.storage) ?? Infinity);
  const target = status.modifyVolumeStatus?.targetVolumeAttributesClassName ?? spec.volumeAttributesClassName;
  const modifies = Boolean(status.modifyVolumeStatus || (target && target !== status.currentVolumeAttributesClassName));
  if (!grows && !modifies && !status.allocatedResourceStatuses?.storage) return undefined;

  // Without a condition the change has not begun. It was then requested no later than the last write to the spec.
  const conditions = (status.conditions ?? []).filter(({ type }) => /Resiz|Modify/.test(type));
  const begun = conditions.flatMap(({ lastTransitionTime }) => timeOf(lastTransitionTime) ?? []);
  const written = (metadata.managedFields ?? []).flatMap((entry) =>
    entry.subresource ? [] : (timeOf(entry.time) ?? []),
  );
  const times = begun.length > 0 ? [Math.min(...begun)] : written;
  return {
    what: modifies ? `the change to VolumeAttributesClass ${target}` : `the expansion to ${wanted}`,
    since: times.length > 0 ? Math.max(...times) : undefined,
    cause: conditions.findLast(({ message }) => message)?.message ?? status.modifyVolumeStatus?.status,
    attributesClass: target,
    onNode: !modifies && conditions.some(({ type }) => type === 'FileSystemResizePending'),
  };
}

export function summarizeClaim(claim: Claim, keys: LabelKeys): ClaimSummary {
  const {
    metadata: { annotations = {}, namespace = '' },
    spec,
    status,
  } = claim;
  const [type, iops] = [annotations[`${EBS_DRIVER}/volumeType`], annotations[`${EBS_DRIVER}/iops`]];
  const source = spec.dataSourceRef ?? spec.dataSource;
  const unused = status?.conditions?.find(({ type, status }) => type === 'Unused' && status === 'True');
  return {
    ...summarize(claim, keys),
    phase: status?.phase ?? 'Pending',
    storageClass: storageClassOf(claim),
    volumeName: spec.volumeName,
    bytes: bytesOf(status?.capacity?.storage),
    attributesClass: status?.currentVolumeAttributesClassName,
    annotated: type || iops ? { ...(type && { type }), ...(iops && { iops }) } : undefined,
    owner: ownerOf(claim),
    source: source?.kind === claims.kind ? pathOf({ namespace, ...source }) : undefined,
    unusedSince: timeOf(unused?.lastTransitionTime),
    selectedNode: annotations['volume.kubernetes.io/selected-node'],
    change: changeOf(claim),
  };
}
