import type { SavedClaim } from '../../../lib/hold/saved-claim.ts';
import type { TrashPolicy } from '../../../lib/hold/trash-policy.ts';
import type { Claim, KubeObject, PersistentVolume } from '../../../lib/kube/objects.ts';
import { COVERED_FOR, GUARDED, RESTORED_FROM, RESTORING } from '../names.ts';
import type { ResolvedKeepTime } from './keep-time.ts';

/**
 * The annotations that Kubernetes writes while it binds a claim. A new claim with these would count as bound already.
 */
const BINDING_ANNOTATION =
  /^(pv|volume|volume\.beta)\.kubernetes\.io\/(bind-completed|bound-by-controller|selected-node|storage-provisioner|storage-resizer)$/;

/** An object's annotations are limited to 256 KiB, and a placeholder's may have to contain both a claim and a PV. */
const MAX_MAP_BYTES = 48 * 1024;

/** Drops the largest labels or annotations until the rest fits in `maxBytes`. */
export function truncateMap(
  map: KubeObject['metadata']['labels'] = {},
  maxBytes = MAX_MAP_BYTES,
): Record<string, string> {
  const sized = Object.entries(map).map((entry) => ({ entry, size: Buffer.byteLength(JSON.stringify(entry)) }));
  let left = maxBytes;
  const kept = sized
    .toSorted((a, b) => a.size - b.size)
    .filter(({ size }) => {
      left -= size;
      return left >= 0;
    });
  return Object.fromEntries(kept.map(({ entry }) => entry));
}

/** Copies what a restore needs of a claim. `maxBytes` limits its labels, and separately its annotations. */
export function saveClaim({ metadata, spec }: Claim, maxBytes?: number): SavedClaim {
  const { namespace = '', name, uid } = metadata;
  const own = Object.entries(metadata.annotations ?? {}).filter(
    ([key]) => !BINDING_ANNOTATION.test(key) && ![RESTORED_FROM, RESTORING, COVERED_FOR, GUARDED].includes(key),
  );
  const [labels, annotations] = [
    truncateMap(metadata.labels, maxBytes),
    truncateMap(Object.fromEntries(own), maxBytes),
  ];
  return { metadata: { namespace, name, uid, labels, annotations }, spec };
}

/** `TRASH_POLICY` makes every list of PVs larger, so it keeps only the claim's small labels and annotations. */
const MAX_POLICY_MAP_BYTES = 768;

export function serializeTrashPolicy(
  pv: PersistentVolume,
  claim: SavedClaim | Claim,
  { keepMs, namespaceUid, namespaceLabels }: Omit<TrashPolicy, 'claim' | 'capacity'>,
): string {
  const saved = saveClaim(claim as Claim, MAX_POLICY_MAP_BYTES);
  const capacity = pv.spec.capacity?.storage;
  return JSON.stringify({ keepMs, namespaceUid, namespaceLabels, claim: saved, capacity } satisfies TrashPolicy);
}

/** The value of the PV's `TRASH_POLICY`, or undefined if the volume does not go to the trash. */
export const trashPolicyFor = (
  pv: PersistentVolume,
  claim: Claim,
  { ms, ...namespace }: ResolvedKeepTime,
): string | undefined => (ms > 0 ? serializeTrashPolicy(pv, claim, { ...namespace, keepMs: ms }) : undefined);
