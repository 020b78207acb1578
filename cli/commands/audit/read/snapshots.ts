import type { Snapshot } from '@aws-sdk/client-ec2';
import { tagsOf } from '../../../../lib/backends/ebs/tags.ts';
import type { VolumeSnapshot, VolumeSnapshotContent } from '../../../../lib/kube/objects.ts';
import { GIB, type LabelKeys } from '../inventory.ts';
import { type ContentSummary, type EbsSnapshot, LAST_SNAPSHOT_OF, type SnapshotSummary } from '../snapshots.ts';
import { bytesOf, summarize } from './summarize.ts';
import { summarizeTags } from './summarize-ebs.ts';

/** The tags and labels of AWS Backup, Data Lifecycle Manager, Velero and Kasten. Some of them copy a volume's tags too. */
const BACKUP_KEY = /^(aws:backup:|aws:dlm:|dlm:managed$|velero\.io\/backup|([\w.-]+\.)?(kasten|kanister)\.io\/)/;
const MANAGED_DESCRIPTION =
  /^(Created by CreateImage|Copied for DestinationAmi|Created for policy: |This snapshot is created by the AWS Backup)/;
/** What EC2 gives as the volume of a copy. */
const NO_VOLUME = /^vol-f+$/;

export function summarizeEbsSnapshot(snapshot: Snapshot, keys: LabelKeys): EbsSnapshot {
  const { SnapshotId = '', VolumeId, State = '', VolumeSize = 0, Description = '' } = snapshot;
  const tags = tagsOf(snapshot);
  return {
    ...summarizeTags(snapshot, keys),
    id: SnapshotId,
    volumeId: NO_VOLUME.test(VolumeId ?? '') ? undefined : VolumeId,
    state: State,
    error: snapshot.StateMessage,
    createdAt: snapshot.StartTime?.getTime(),
    volumeBytes: VolumeSize * GIB,
    fullBytes: State === 'completed' ? snapshot.FullSnapshotSizeInBytes : undefined,
    archived: snapshot.StorageTier === 'archive',
    managed: MANAGED_DESCRIPTION.test(Description) || tags.keys().some((key) => BACKUP_KEY.test(key)),
    lastOf: tags.get(LAST_SNAPSHOT_OF),
  };
}

export function summarizeSnapshot(snapshot: VolumeSnapshot, keys: LabelKeys): SnapshotSummary {
  const { spec, status } = snapshot;
  return {
    ...summarize(snapshot, keys),
    ready: status?.readyToUse === true,
    error: status?.error?.message,
    cut: Boolean(status?.creationTime),
    claim: spec?.source?.persistentVolumeClaimName,
    content: status?.boundVolumeSnapshotContentName ?? spec?.source?.volumeSnapshotContentName,
    bytes: bytesOf(status?.restoreSize),
  };
}

export function summarizeContent(content: VolumeSnapshotContent, keys: LabelKeys): ContentSummary {
  const { metadata, spec, status } = content;
  const { namespace = '', name = '', uid } = spec.volumeSnapshotRef;
  const marks = Object.keys(metadata.labels ?? {});
  return {
    ...summarize(content, keys),
    driver: spec.driver,
    handle: status?.snapshotHandle ?? spec.source?.snapshotHandle,
    snapshot: { namespace, name, uid },
    deletesSnapshot: spec.deletionPolicy === 'Delete',
    managed: Boolean(metadata.ownerReferences?.length) || marks.some((key) => BACKUP_KEY.test(key)),
    error: status?.error?.message,
    bytes: bytesOf(status?.restoreSize),
  };
}
