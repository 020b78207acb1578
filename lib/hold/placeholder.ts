import * as z from 'zod';
import type { Kube, MergePatch } from '../kube/client.ts';
import { ignoreNotFound, isAlreadyExists } from '../kube/errors.ts';
import { type Claim, type Draft, isTerminating, type KubeObject, type PersistentVolume } from '../kube/objects.ts';
import { claims, persistentVolumes } from '../kube/resources.ts';
import { viewName } from '../runtime/view.ts';
import { validate } from '../validate.ts';
import {
  EXPIRES,
  EXPIRES_AS_WRITTEN,
  EXPIRES_AT,
  EXPIRING,
  endsHoldOf,
  HELD_FOR,
  HELD_FROM,
  HOLD,
  HOLD_ENDED,
  HOLD_REASONS,
  type HoldReason,
  TRASH_NAMESPACE,
  TRASHED,
  TRASHED_FROM,
} from './names.ts';
import { copyOfLabels } from './namespace-labels.ts';
import { claimSpecFor, savedClaim } from './saved-claim.ts';

const HOLD_FORMAT = 1;

const storedHold = z.object({
  v: z.literal(HOLD_FORMAT, `this release reads only format ${HOLD_FORMAT}`),
  claim: savedClaim,
  /** A tenant may restore the volume only into this namespace, not into a later one of the same name. */
  namespaceUid: z.string().optional(),
  heldAt: z.number(),
  keepMs: z.number().optional(),
});

/** Why a volume is held, and whose it was. Only a hold for the trash has an expiry. */
export interface Hold extends Omit<z.infer<typeof storedHold>, 'v'> {
  reason: HoldReason;
  expiresAt?: number;
  /** The labels of the old claim's namespace. `placeholderFor` writes them, but `holdOf` does not read them back. */
  namespaceLabels?: Record<string, string>;
}

export type Annotations = Record<string, string | null | undefined>;

export const placeholderName = (pvName: string): { namespace: string; name: string } => ({
  namespace: TRASH_NAMESPACE,
  name: pvName,
});

/** The old claim's labels are not copied to the placeholder: a tool that prunes by label would delete it. */
export function placeholderFor(
  pv: Pick<Draft<PersistentVolume>, 'metadata' | 'spec'>,
  { reason, expiresAt, namespaceLabels, ...stored }: Hold,
  annotations: Record<string, string> = {},
): Draft<Claim> {
  const trashLabels = reason === 'trash' && {
    [TRASHED_FROM]: stored.claim.metadata.namespace,
    [EXPIRES_AT]: String(expiresAt),
    ...copyOfLabels(namespaceLabels),
  };
  const metadata = {
    ...placeholderName(pv.metadata.name),
    labels: { [HELD_FOR]: reason, ...trashLabels },
    annotations: { [HOLD]: JSON.stringify({ v: HOLD_FORMAT, ...stored }), ...annotations },
  };
  return { metadata, spec: claimSpecFor(pv) };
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

/** Returns the patch that points a PV's `claimRef` at a claim. */
export function bindingTo(
  { namespace, name, uid }: { namespace?: string; name: string; uid: string },
  annotations: Annotations,
  spec: object = {},
): MergePatch {
  const claimRef = { apiVersion: 'v1', kind: claims.kind, namespace, name, uid, resourceVersion: null };
  return { metadata: { annotations }, spec: { ...spec, claimRef } };
}

/** The annotations of a held PV. An expiry that a user wrote on the PV beforehand stays, and counts as an edit. */
export function holdAnnotations({ metadata }: PersistentVolume, hold: Hold): Annotations {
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

/** Whether the placeholder is only waiting to be removed. No PV is ever bound to such a placeholder again. */
export const isHoldEnded = (placeholder: KubeObject, pv?: PersistentVolume): boolean =>
  isTerminating(placeholder) || endsHoldOf(placeholder, placeholder) || Boolean(pv && endsHoldOf(pv, placeholder));

/**
 * Deletes a placeholder that `pv` is not bound to. The PV is patched first, so that if another worker is about to bind
 * it to this placeholder, one of the two writes meets a conflict.
 */
export async function removePlaceholder(kube: Kube, placeholder: Claim, pv?: PersistentVolume): Promise<void> {
  if (isTerminating(placeholder)) return;
  const mark = { metadata: { annotations: { [HOLD_ENDED]: placeholder.metadata.uid } } };
  if (pv && !endsHoldOf(pv, placeholder)) await kube.patch(persistentVolumes, pv, mark).catch(ignoreNotFound);
  if (await kube.patch(claims, placeholder, mark).catch(ignoreNotFound)) await kube.delete(claims, placeholder);
}

/**
 * Binds the PV to a placeholder, unless the PV has changed since it was read. From then on Kubernetes itself keeps the
 * volume. Returns false while the placeholder of an earlier hold is in the way.
 */
export async function placeHold(
  kube: Kube,
  pv: PersistentVolume,
  hold: Hold,
  annotations: Annotations = {},
): Promise<boolean> {
  const placeholder = await kube.create(claims, placeholderFor(pv, hold)).catch((error: unknown) => {
    if (!isAlreadyExists(error)) throw error;
    return kube.get(claims, placeholderName(pv.metadata.name));
  });
  if (!placeholder) return false;
  const stored = isHoldEnded(placeholder, pv) ? undefined : holdOf(placeholder);
  if (stored?.claim.metadata.uid !== hold.claim.metadata.uid || stored.reason !== hold.reason) {
    await removePlaceholder(kube, placeholder, pv);
    return false;
  }
  const patch = bindingTo(placeholder.metadata, { ...holdAnnotations(pv, stored), ...annotations });
  await kube.patch(persistentVolumes, pv, patch);
  return true;
}
