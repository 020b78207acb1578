import { GIB, type Inventory, isEbs, pathOf, type Summary, type Tagged, type Time } from './inventory.ts';
import type { Prices } from './prices.ts';

/** `stowage fix` puts this tag, with the volume's id, on the snapshot that it takes before it deletes a volume. */
export const LAST_SNAPSHOT_OF = 'stowage.dev/last-snapshot-of';

export interface EbsSnapshot extends Tagged {
  id: string;
  /** Absent for a copy of another snapshot, whose volume EC2 does not name. */
  volumeId?: string;
  state: string;
  error?: string;
  createdAt: Time;
  volumeBytes: number;
  /** The size of the blocks that had been written to its volume. */
  fullBytes?: number;
  archived: boolean;
  /** An AMI or a backup tool has it, and decides when it goes. */
  managed: boolean;
  lastOf?: string;
}

export interface EbsSnapshots {
  byId: ReadonlyMap<string, EbsSnapshot>;
  /** The AMIs could not be read, so one that was registered from a snapshot is not known. */
  imagesUnread: boolean;
}

export interface SnapshotSummary extends Summary {
  ready: boolean;
  error?: string;
  /** The driver has cut it, and may be uploading it. */
  cut: boolean;
  /** The claim that it was taken of. */
  claim?: string;
  content?: string;
  bytes?: number;
}

export interface ContentSummary extends Summary {
  driver: string;
  handle?: string;
  /** It has no UID until a VolumeSnapshot has bound it. */
  snapshot: { namespace: string; name: string; uid?: string };
  deletesSnapshot: boolean;
  /** Another object, such as a backup, has it. */
  managed: boolean;
  error?: string;
  bytes?: number;
}

/** A later VolumeSnapshot of the same name is not the content's. */
export function snapshotOf({ snapshots }: Inventory, { snapshot: ref }: ContentSummary): SnapshotSummary | undefined {
  const snapshot = snapshots?.get(pathOf(ref));
  return !ref.uid || snapshot?.uid === ref.uid ? snapshot : undefined;
}

export const ebsSnapshotOf = ({ ebsSnapshots }: Inventory, content: ContentSummary): EbsSnapshot | undefined =>
  isEbs(content) ? ebsSnapshots?.byId.get(content.handle ?? '') : undefined;

/** Equal for two contents, or a content and an EBS snapshot, that are one snapshot. */
export const ebsSnapshotKey = (id: string): string => `snapshot ${id}`;

export function contentKey(content: ContentSummary): string {
  if (!content.handle) return content.uid;
  return isEbs(content) ? ebsSnapshotKey(content.handle) : `snapshot ${content.driver} ${content.handle}`;
}

/** What a snapshot holds, and what that costs a month. */
export interface SnapshotCost {
  bytes: number;
  cost: number | 'unpriced';
  /** `bytes` is its volume's size. It holds only the blocks that were written. */
  upperBound: boolean;
}

const priceOf = ({ snapshotPerGiB }: Prices, bytes: number): number => (bytes / GIB) * snapshotPerGiB;

/** Undefined for one that failed, and so holds nothing. */
export function costOfEbsSnapshot(
  prices: Prices,
  { state, fullBytes, volumeBytes, archived }: EbsSnapshot,
): SnapshotCost | undefined {
  if (state === 'error') return undefined;
  const bytes = fullBytes ?? volumeBytes;
  return { bytes, cost: archived ? 'unpriced' : priceOf(prices, bytes), upperBound: fullBytes === undefined };
}

/** The size and cost of a content's snapshot, from EC2 or else from the content. Undefined if no snapshot was taken. */
export function costOfContent(inventory: Inventory, prices: Prices, content: ContentSummary): SnapshotCost | undefined {
  const inEc2 = ebsSnapshotOf(inventory, content);
  if (inEc2) return costOfEbsSnapshot(prices, inEc2);
  const { handle, bytes = 0 } = content;
  if (!handle) return undefined;
  // One that EC2 was asked for and does not show is gone, or on another account's or region's bill.
  const hasPrice = isEbs(content) && bytes > 0 && !inventory.ebsSnapshots;
  return { bytes, cost: hasPrice ? priceOf(prices, bytes) : 'unpriced', upperBound: true };
}
