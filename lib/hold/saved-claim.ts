import * as z from 'zod';
import { SYSTEM_NAMESPACE } from '../config/schema.ts';
import type { Claim, PersistentVolume } from '../kube/objects.ts';
import { parseViewName } from '../runtime/view.ts';
import { HELD_FROM, isHeld } from './names.ts';

const strings = z.record(z.string(), z.string()).optional();

/** What it takes to make a deleted claim again. */
export const savedClaim = z.object({
  metadata: z.object({
    namespace: z.string(),
    name: z.string(),
    uid: z.string(),
    labels: strings,
    annotations: strings,
  }),
  spec: z.custom<Claim['spec']>((spec) => Boolean(spec)),
});

export type SavedClaim = z.infer<typeof savedClaim>;

/** The spec of a claim that fits the PV exactly, so that nothing tries to grow or change its volume. */
export const claimSpecFor = ({
  metadata,
  spec,
}: {
  metadata: { name: string };
  spec: PersistentVolume['spec'];
}): Claim['spec'] => ({
  volumeName: metadata.name,
  storageClassName: spec.storageClassName ?? '',
  volumeAttributesClassName: spec.volumeAttributesClassName,
  accessModes: spec.accessModes,
  volumeMode: spec.volumeMode,
  resources: { requests: { storage: spec.capacity?.storage ?? '1' } },
});

/** All that a PV alone tells of its claim. One from a backup may name a placeholder, which is nobody's claim. */
export function claimOfVolume(pv: PersistentVolume): SavedClaim {
  const { uid = '', ...named } = pv.spec.claimRef ?? {};
  const heldFrom = pv.metadata.annotations?.[HELD_FROM] ?? pv.metadata.name;
  const { namespace = SYSTEM_NAMESPACE, name = '' } = isHeld(pv) ? parseViewName(heldFrom) : named;
  return { metadata: { namespace, name, uid }, spec: claimSpecFor(pv) };
}
