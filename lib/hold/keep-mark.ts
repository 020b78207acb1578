import type { PersistentVolume } from '../kube/objects.ts';
import type { Annotations } from './placeholder.ts';

/**
 * A PV's annotation. Stowage sets it to `true` when another PV names the same volume. A user may set it too: `true`
 * keeps the volume, and `false` allows its deletion.
 */
export const KEEP_VOLUME = 'stowage.dev/keep-volume';
/** Set with Stowage's own `true`: the other PVs that the volume is kept for, by name or UID, separated by commas. */
export const KEPT_FOR = 'stowage.dev/kept-for';

const MAX_KEPT_FOR = 100;
/** Ends a list that was cut short. No PV has this name, so the volume is then kept until a user decides. */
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
 * Whether `KEEP_VOLUME` still keeps a volume, given all the PVs that name it. It does if a PV in `KEPT_FOR` is gone,
 * since a user may have removed that PV under Retain to keep the data. A `true` that a user wrote always does.
 */
export function keepMarksApply(pvs: readonly PersistentVolume[]): boolean {
  const present = new Set(pvs.flatMap(namesOf));
  const awaited = pvs.filter(isMarkedToKeep).map(keptFor);
  return awaited.some((names) => names.length === 0 || names.some((name) => !present.has(name)));
}

/** Returns the annotations that add `names` to the PV's `KEPT_FOR`, or undefined if nothing would change. */
export function addingKeptFor(pv: PersistentVolume, names: readonly string[]): Annotations | undefined {
  const known = keptFor(pv);
  const all = [...new Set([...known, ...names])];
  if ((isMarkedToKeep(pv) && known.length === 0) || known.length === all.length || known.includes(MORE))
    return undefined;
  const listed = all.length > MAX_KEPT_FOR ? [...all.slice(0, MAX_KEPT_FOR), MORE] : all;
  return { [KEEP_VOLUME]: 'true', [KEPT_FOR]: listed.join(',') };
}

/** Returns the annotations that remove `other` from the PV's `KEPT_FOR`, or undefined if it is not listed. */
export function removingKeptFor(pv: PersistentVolume, other: PersistentVolume): Annotations | undefined {
  const known = keptFor(pv);
  const rest = known.filter((name) => !namesOf(other).includes(name));
  if (rest.length === known.length) return undefined;
  return rest.length > 0 ? { [KEPT_FOR]: rest.join(',') } : NO_KEEP_MARK;
}
