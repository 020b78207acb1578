import type { ContentSource } from '../../../lib/backends/backend.ts';
import { InputError } from '../../../lib/errors.ts';
import { hasFinalizer } from '../../../lib/kube/finalizers.ts';
import {
  type Claim,
  isTerminating,
  type KubeObject,
  type PersistentVolume,
  type VolumeSnapshot,
  type VolumeSnapshotContent,
} from '../../../lib/kube/objects.ts';
import { parseBytes } from '../../../lib/kube/quantity.ts';
import { claims, type Resource, snapshots } from '../../../lib/kube/resources.ts';

/** A kind of object that a volume can be filled from. */
export interface SourceKind {
  resource: Resource;
  finalizer: string;
}

export const FROM_CLAIM: SourceKind = {
  resource: claims,
  finalizer: 'provisioner.storage.kubernetes.io/cloning-protection',
};
export const FROM_SNAPSHOT: SourceKind = {
  resource: snapshots,
  finalizer: 'provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection',
};

export const sourceKindOf = (kind: string): SourceKind => (kind === claims.kind ? FROM_CLAIM : FROM_SNAPSHOT);

interface SourceName {
  kind: string;
  namespace: string;
  name: string;
}

/** A claim's data source. Kinds other than claims and snapshots are a populator's business. */
export function sourceNameOf({ metadata, spec }: Claim): SourceName | 'populator' | undefined {
  const reference = spec.dataSourceRef ?? spec.dataSource;
  if (!reference) return undefined;
  const { apiGroup = '', kind, name } = reference;
  const known = kind === claims.kind ? !apiGroup : kind === snapshots.kind && apiGroup === 'snapshot.storage.k8s.io';
  return known ? { kind, name, namespace: spec.dataSourceRef?.namespace || (metadata.namespace ?? '') } : 'populator';
}

/** Whether `claim` is Pending, and is to be filled from `source`. */
export function waitsToCopy(claim: Claim, kind: SourceKind, { metadata }: KubeObject): boolean {
  const wanted = pendingSourceOf(claim);
  return (
    wanted?.kind === kind.resource.kind && wanted.namespace === metadata.namespace && wanted.name === metadata.name
  );
}

export function pendingSourceOf(claim: Claim): SourceName | undefined {
  const source = claim.status?.phase === 'Pending' ? sourceNameOf(claim) : undefined;
  return source === 'populator' ? undefined : source;
}

export const requestedBytes = (claim: Claim): bigint => parseBytes(claim.spec.resources?.requests?.storage ?? 0);

const modeOf = ({ spec }: Claim | PersistentVolume): string => spec.volumeMode ?? 'Filesystem';

type Reference = { uid?: string; namespace?: string; name?: string };

const refersTo = (reference: Reference | undefined, { metadata }: KubeObject): boolean =>
  reference?.uid === metadata.uid && reference.namespace === metadata.namespace && reference.name === metadata.name;

function refuser({ resource }: SourceKind, { metadata }: KubeObject): (problem: string) => InputError {
  return (problem) => new InputError(`the source ${resource.kind} ${metadata.name} ${problem}`);
}

/** No new copy may begin. A terminating snapshot that has the finalizer still serves the claims that wait for it. */
export function isLeaving(kind: SourceKind, source: KubeObject): boolean {
  return isTerminating(source) && !(kind === FROM_SNAPSHOT && hasFinalizer(source, kind.finalizer));
}

export function cloneSource(claim: Claim, driver: string, source: Claim, pv?: PersistentVolume): ContentSource {
  const refuse = refuser(FROM_CLAIM, source);
  if (isLeaving(FROM_CLAIM, source)) throw refuse('is being deleted');
  if (source.status?.phase !== 'Bound' || pv?.status?.phase !== 'Bound' || !refersTo(pv.spec.claimRef, source)) {
    throw refuse('is not Bound');
  }
  // As with csi-provisioner, the empty class of a static volume counts, and the beta annotation does not.
  if (source.spec.storageClassName === undefined) throw refuse('has no storageClassName');
  if (claim.spec.storageClassName === undefined) throw new InputError('a clone needs a storageClassName');
  if (pv.spec.csi?.driver !== driver) throw refuse(`does not belong to the driver ${driver}`);
  if (modeOf(pv) !== modeOf(claim)) throw refuse(`has volumeMode ${modeOf(pv)}, not ${modeOf(claim)}`);
  if (requestedBytes(source) > requestedBytes(claim)) throw refuse('is larger than this claim');
  return { volume: pv.spec.csi.volumeHandle };
}

const ALLOW_MODE_CHANGE = 'snapshot.storage.kubernetes.io/allow-volume-mode-change';

export function restoreSource(
  claim: Claim,
  driver: string,
  snapshot: VolumeSnapshot,
  content: VolumeSnapshotContent | undefined,
  preventModeConversion: boolean,
): ContentSource {
  const refuse = refuser(FROM_SNAPSHOT, snapshot);
  if (isLeaving(FROM_SNAPSHOT, snapshot)) throw refuse('is being deleted');
  if (!snapshot.status?.readyToUse) throw refuse('is not ready to use');
  if (!content || !refersTo(content.spec.volumeSnapshotRef, snapshot)) {
    throw refuse('has no VolumeSnapshotContent that points back to it');
  }
  if (content.spec.driver !== driver) throw refuse(`does not belong to the driver ${driver}`);
  if (!content.status?.snapshotHandle) throw refuse('has no snapshot handle yet');
  if (parseBytes(snapshot.status.restoreSize ?? 0) > requestedBytes(claim)) throw refuse('is larger than this claim');

  const mode = content.spec.sourceVolumeMode ?? modeOf(claim);
  const mayChange = /^(1|t|T|true|True|TRUE)$/.test(content.metadata.annotations?.[ALLOW_MODE_CHANGE] ?? '');
  if (preventModeConversion && mode !== modeOf(claim) && !mayChange) {
    throw refuse(`has volumeMode ${mode}, and its content is not annotated ${ALLOW_MODE_CHANGE}=true`);
  }
  return { snapshot: content.status.snapshotHandle };
}
