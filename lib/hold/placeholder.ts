import * as z from 'zod';
import type { MergePatch } from '../kube/client.ts';
import type { Claim, Draft, KubeObject, PersistentVolume } from '../kube/objects.ts';
import { claims } from '../kube/resources.ts';
import { viewName } from '../runtime/view.ts';
import { validate } from '../validate.ts';
import { EXPIRES, EXPIRES_AS_WRITTEN, EXPIRING, TRASHED } from './annotations.ts';
import {
  EXPIRES_AT,
  HELD_FOR,
  HELD_FROM,
  HOLD,
  HOLD_ENDED,
  HOLD_REASONS,
  type HoldReason,
  TRASH_NAMESPACE,
  TRASHED_FROM,
} from './names.ts';
import { copyOfLabels } from './namespace-labels.ts';
import { savedClaim, specFor } from './saved-claim.ts';

const HOLD_FORMAT = 1;

const storedHold = z.object({
  v: z.literal(HOLD_FORMAT, `this release reads only format ${HOLD_FORMAT}`),
  claim: savedClaim,
  /** A tenant may restore the volume only into the very namespace that it came from. */
  namespaceUid: z.string().optional(),
  heldAt: z.number(),
  keepMs: z.number().optional(),
});

/** Why a volume is held, and whose it was. Only a hold for the trash has an expiry. */
export interface Hold extends Omit<z.infer<typeof storedHold>, 'v'> {
  reason: HoldReason;
  expiresAt?: number;
  /** Of the old claim's namespace. They go on the placeholder, and `holdOf` does not give them back. */
  namespaceLabels?: Record<string, string>;
}

export type Annotations = Record<string, string | null | undefined>;

export const placeholderName = (pvName: string): { namespace: string; name: string } => ({
  namespace: TRASH_NAMESPACE,
  name: pvName,
});

/** The old claim's labels stay off the placeholder, or a tool that prunes by label would take it for its own. */
export function placeholderFor(
  pv: Pick<Draft<PersistentVolume>, 'metadata' | 'spec'>,
  { reason, expiresAt, namespaceLabels, ...stored }: Hold,
  annotations: Record<string, string> = {},
): Draft<Claim> {
  const ofTrash = reason === 'trash' && {
    [TRASHED_FROM]: stored.claim.metadata.namespace,
    [EXPIRES_AT]: String(expiresAt),
    ...copyOfLabels(namespaceLabels),
  };
  const metadata = {
    ...placeholderName(pv.metadata.name),
    labels: { [HELD_FOR]: reason, ...ofTrash },
    annotations: { [HOLD]: JSON.stringify({ v: HOLD_FORMAT, ...stored }), ...annotations },
  };
  return { metadata, spec: specFor(pv) };
}

/** Throws, naming the cause, if the placeholder has been damaged. Its volume then stays held. */
export function holdOf({ metadata }: KubeObject): Hold {
  const source = `the placeholder ${viewName(metadata)}`;
  const { v: _format, ...stored } = validate(storedHold, JSON.parse(metadata.annotations?.[HOLD] ?? '{}'), source);
  const reason = validate(z.enum(HOLD_REASONS), metadata.labels?.[HELD_FOR], source, [HELD_FOR]);
  const expiry = metadata.labels?.[EXPIRES_AT] ?? '';
  return { ...stored, reason, expiresAt: /^\d{1,15}$/.test(expiry) ? Number(expiry) : undefined };
}

export const claimNameOf = ({ claim }: Pick<Hold, 'claim'>): string => viewName(claim.metadata);

export const timeText = (time: number): string => new Date(time).toISOString();

export const NOT_IN_TRASH: Annotations = {
  [TRASHED]: null,
  [EXPIRES]: null,
  [EXPIRES_AS_WRITTEN]: null,
  [EXPIRING]: null,
};

export function givenTo(
  { namespace, name, uid }: { namespace?: string; name: string; uid: string },
  annotations: Annotations,
  spec: object = {},
): MergePatch {
  const claimRef = { apiVersion: 'v1', kind: claims.kind, namespace, name, uid, resourceVersion: null };
  return { metadata: { annotations }, spec: { ...spec, claimRef } };
}

/** What a PV says of its hold. An expiry that a user wrote beforehand stays, and counts as an edit. */
export function marksOf({ metadata }: PersistentVolume, hold: Hold): Annotations {
  const marks = { [HELD_FOR]: hold.reason, [HELD_FROM]: claimNameOf(hold) };
  if (hold.expiresAt === undefined) return { ...marks, ...NOT_IN_TRASH };
  const expiry = timeText(hold.expiresAt);
  return {
    ...marks,
    [TRASHED]: hold.claim.metadata.uid,
    [EXPIRES]: metadata.annotations?.[EXPIRES] ?? expiry,
    [EXPIRES_AS_WRITTEN]: expiry,
  };
}

/** The annotations of the one write that takes a PV from its placeholder. */
export const endingMarks = (placeholder: KubeObject): Annotations => ({
  [HOLD_ENDED]: placeholder.metadata.uid,
  [HELD_FOR]: null,
  [HELD_FROM]: null,
  ...NOT_IN_TRASH,
});
