import * as z from 'zod';
import { SYSTEM_NAMESPACE } from '../config/schema.ts';
import type { Claim, PersistentVolume } from '../kube/objects.ts';
import { parseViewName } from '../runtime/view.ts';
import { HELD_FROM, isHeld } from './names.ts';

const strings = z.record(z.string(), z.string()).optional();

/** The fields from which a deleted claim can be created again. */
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

/** The spec of a claim that matches the PV exactly, so that nothing tries to expand or modify its volume. */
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

/** Reconstructs a claim from its PV. A PV from a backup may name a placeholder, and then `HELD_FROM` counts. */
export function claimOfVolume(pv: PersistentVolume): SavedClaim {
  const { uid = '', ...named } = pv.spec.claimRef ?? {};
  const heldFrom = pv.metadata.annotations?.[HELD_FROM] ?? pv.metadata.name;
  const { namespace = SYSTEM_NAMESPACE, name = '' } = isHeld(pv) ? parseViewName(heldFrom) : named;
  return { metadata: { namespace, name, uid }, spec: claimSpecFor(pv) };
}
