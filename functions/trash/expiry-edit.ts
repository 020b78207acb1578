import * as z from 'zod';
import { EXPIRES, EXPIRES_AS_WRITTEN, TRASHED } from '../../lib/hold/annotations.ts';
import { timeText } from '../../lib/hold/placeholder.ts';
import type { PersistentVolume } from '../../lib/kube/objects.ts';
import { WHEN_UNREADABLE } from './keep-time.ts';

const isoTime = z.union([z.iso.datetime({ offset: true }), z.iso.date()]);

/** The expiry that follows from a user's edit of the annotation. `problem` says why that is not what was written. */
export interface ExpiryEdit {
  expiresAt: number;
  problem?: string;
}

export const isExpiryEdited = ({ metadata: { annotations } }: PersistentVolume): boolean =>
  annotations?.[EXPIRES] !== annotations?.[EXPIRES_AS_WRITTEN];

/**
 * Undefined while the PV's annotation agrees with `soonest`, its placeholder's expiry. An edit only ever puts the expiry
 * off, so a slip of the hand loses nothing.
 */
export function expiryEditOf(pv: PersistentVolume, soonest: number, now: number): ExpiryEdit | undefined {
  const text = pv.metadata.annotations?.[EXPIRES];
  if (!isExpiryEdited(pv) && text === timeText(soonest)) return undefined;
  const inDoubt = Math.max(soonest, now + WHEN_UNREADABLE);
  if (text === undefined)
    return { expiresAt: inDoubt, problem: `${EXPIRES} was removed. To keep the volume for good, remove ${TRASHED}` };
  const edit = `${EXPIRES}: ${JSON.stringify(text.slice(0, 64))}`;
  if (!isoTime.safeParse(text).success)
    return { expiresAt: inDoubt, problem: `${edit} is not a time such as 2030-01-31 or 2030-01-31T12:00:00Z` };
  const expiresAt = Date.parse(text);
  if (expiresAt >= soonest) return { expiresAt };
  return {
    expiresAt: soonest,
    problem: `${edit} is sooner than before. Only stowage trash purge ends the time early`,
  };
}
