import * as z from 'zod';
import { SYSTEM_NAMESPACE } from '../config/schema.ts';
import type { Claim, KubeObject, PersistentVolume } from '../kube/objects.ts';
import { parseViewName } from '../runtime/view.ts';
import { GUARDED } from './annotations.ts';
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

/** Set on a claim that gets a held PV. It is empty while the PV is being handed over. */
export const RESTORED_FROM = 'stowage.dev/restored-from';
/** On a claim that `stowage trash restore` has made, and is about to give its PV itself. */
export const RESTORING = 'stowage.dev/restoring';
/** On a Bound claim whose PV has its cover: how long the volume would stay in the trash. */
export const COVERED_FOR = 'stowage.dev/covered-for';

/** What Kubernetes writes while it binds a claim. A new claim with these would count as bound already. */
const OF_BINDING =
  /^(pv|volume|volume\.beta)\.kubernetes\.io\/(bind-completed|bound-by-controller|selected-node|storage-provisioner|storage-resizer)$/;

/** An object's annotations hold 256 KiB, and a placeholder's may have to hold a claim and a PV. */
const MOST_BYTES = 48 * 1024;

/** Leaves out the largest entries until the rest fits. */
export function fitting(map: KubeObject['metadata']['labels'] = {}, room = MOST_BYTES): Record<string, string> {
  const sized = Object.entries(map).map((entry) => ({ entry, size: Buffer.byteLength(JSON.stringify(entry)) }));
  let left = room;
  const kept = sized
    .toSorted((a, b) => a.size - b.size)
    .filter(({ size }) => {
      left -= size;
      return left >= 0;
    });
  return Object.fromEntries(kept.map(({ entry }) => entry));
}

/** `room` bounds the bytes of the labels, and of the annotations. */
export function saveClaim({ metadata, spec }: Claim, room?: number): SavedClaim {
  const { namespace = '', name, uid } = metadata;
  const own = Object.entries(metadata.annotations ?? {}).filter(
    ([key]) => !OF_BINDING.test(key) && ![RESTORED_FROM, RESTORING, COVERED_FOR, GUARDED].includes(key),
  );
  const [labels, annotations] = [fitting(metadata.labels, room), fitting(Object.fromEntries(own), room)];
  return { metadata: { namespace, name, uid, labels, annotations }, spec };
}

/** The spec of a claim that fits the PV exactly, so that nothing tries to grow or change its volume. */
export const specFor = ({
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
  return { metadata: { namespace, name, uid }, spec: specFor(pv) };
}
