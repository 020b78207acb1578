import type { PersistentVolume } from '../kube/objects.ts';
import type { Annotations } from './placeholder.ts';

/** On a PV. Stowage sets it to `true` when another PV names the same volume, and `false` lets the volume go. */
export const KEEP_VOLUME = 'stowage.dev/keep-volume';
/** Beside Stowage's `true`: the PVs that this one waits for, by name or by UID, with commas between them. */
export const KEPT_FOR = 'stowage.dev/kept-for';

const MOST_AWAITED = 100;
/** Stands for the PVs that were too many to name. No PV has this name, so the mark then always holds. */
const MORE = '...';

export const NO_KEEP_MARK: Annotations = { [KEEP_VOLUME]: null, [KEPT_FOR]: null };
export const DELETION_ALLOWED: Annotations = { [KEEP_VOLUME]: 'false', [KEPT_FOR]: null };

export const isMarkedToKeep = ({ metadata }: PersistentVolume): boolean =>
  metadata.annotations?.[KEEP_VOLUME] === 'true';
export const isDeletionAllowed = ({ metadata }: PersistentVolume): boolean =>
  metadata.annotations?.[KEEP_VOLUME] === 'false';

export function keptFor(pv: PersistentVolume): string[] {
  return (isMarkedToKeep(pv) && pv.metadata.annotations?.[KEPT_FOR]?.split(',')) || [];
}

const namesOf = ({ metadata }: PersistentVolume): string[] => [metadata.name, metadata.uid];

/**
 * Whether the marks on all the PVs that name one volume still keep it. A PV that one of them waited for, and that is
 * gone, may have been removed under the policy Retain. A mark that a user wrote always holds.
 */
export function keepMarksApply(sharing: readonly PersistentVolume[]): boolean {
  const present = new Set(sharing.flatMap(namesOf));
  const awaited = sharing.filter(isMarkedToKeep).map(keptFor);
  return awaited.some((names) => names.length === 0 || names.some((name) => !present.has(name)));
}

/** Returns the annotations that mark `pv` as waiting for the named PVs, or undefined if it says so already. */
export function addingKeptFor(pv: PersistentVolume, names: readonly string[]): Annotations | undefined {
  const known = keptFor(pv);
  const all = [...new Set([...known, ...names])];
  if ((isMarkedToKeep(pv) && known.length === 0) || known.length === all.length || known.includes(MORE))
    return undefined;
  const listed = all.length > MOST_AWAITED ? [...all.slice(0, MOST_AWAITED), MORE] : all;
  return { [KEEP_VOLUME]: 'true', [KEPT_FOR]: listed.join(',') };
}

/** Returns the annotations with which `pv` no longer waits for `other`, or undefined if it does not. */
export function removingKeptFor(pv: PersistentVolume, other: PersistentVolume): Annotations | undefined {
  const known = keptFor(pv);
  const rest = known.filter((name) => !namesOf(other).includes(name));
  if (rest.length === known.length) return undefined;
  return rest.length > 0 ? { [KEPT_FOR]: rest.join(',') } : NO_KEEP_MARK;
}
