import { aboutClaim, aboutPv, type Context, costOf, type Subject } from './checks/check.ts';
import { aboutVolume, isDetached, missingPvs } from './checks/ebs.ts';
import { aboutContent, aboutEbsSnapshot, aboutSnapshot } from './checks/snapshots.ts';
import { firstLabels, GIB, type Inventory, isEbs, isMadeHere, type PvSummary, type Tagged } from './inventory.ts';
import type { Spend } from './report.ts';
import {
  contentKey,
  costOfContent,
  costOfEbsSnapshot,
  type EbsSnapshot,
  ebsSnapshotKey,
  ebsSnapshotOf,
  snapshotOf,
} from './snapshots.ts';
import { volumeSpecOf } from './volume-spec.ts';

type PriceBasis = Pick<Context, 'prices' | 'clusterIds'>;

/** What an object is selected and grouped by. */
export type CostOwner = Pick<Subject, 'namespace' | 'storageClass' | 'labels'>;

/** The cost of a volume or a snapshot, according to one object that names it. Charges with the same `key` count once. */
interface Charge {
  key: string;
  of: 'volumes' | 'snapshots';
  costOwner: CostOwner;
  bytes: number;
  cost: number | 'unpriced';
}

export const noSpend = (): Spend => ({
  monthlyUsd: 0,
  snapshotsUsd: 0,
  volumes: 0,
  snapshots: 0,
  sizeGiB: 0,
  unpriced: { volumes: 0, snapshots: 0, sizeGiB: 0 },
});

export function sumSpend(all: Iterable<Spend>): Spend {
  const sum = noSpend();
  for (const each of all) {
    for (const key of ['monthlyUsd', 'snapshotsUsd', 'volumes', 'snapshots', 'sizeGiB'] as const) sum[key] += each[key];
    for (const key of ['volumes', 'snapshots', 'sizeGiB'] as const) sum.unpriced[key] += each.unpriced[key];
  }
  return sum;
}

/** Undefined if its tags name no cluster. */
function isTaggedHere(inventory: Inventory, { clusterIds }: PriceBasis, tagged: Tagged): boolean | undefined {
  if (tagged.clusterIds.length === 0) return isMadeHere(inventory, tagged);
  return tagged.clusterIds.every((id) => clusterIds.has(id));
}

/** A volume that several PVs name is charged to one that is in use. */
function pvsInUseFirst({ pvs }: Inventory): PvSummary[] {
  const { used = [], others = [] } = Object.groupBy(pvs?.values() ?? [], ({ phase }) =>
    phase === 'Bound' ? 'used' : 'others',
  );
  return used.concat(others);
}

function* chargesOfPvs(inventory: Inventory, basis: PriceBasis): Generator<Charge> {
  const missing = missingPvs(inventory, basis);
  for (const pv of pvsInUseFirst(inventory).filter(({ name }) => !missing.has(name))) {
    const shape = volumeSpecOf(inventory, pv);
    yield {
      // The EBS driver and EKS Auto Mode's may name one volume.
      key: (isEbs(pv) && pv.handle) || pv.volumeKey,
      of: 'volumes',
      costOwner: aboutPv(inventory, pv),
      bytes: shape ? shape.sizeGiB * GIB : pv.bytes,
      cost: costOf(basis, shape),
    };
  }
}

/** Volumes without a PV. They are chosen by the same rule as in the checks, so that waste is always a part of spend. */
function* chargesWithoutPv(inventory: Inventory, basis: PriceBasis): Generator<Charge> {
  const ofPvs = new Set(inventory.pvs?.values().map(({ handle }) => handle));
  for (const volume of inventory.ebs?.volumes.values() ?? []) {
    if (!volume.name || ofPvs.has(volume.id) || !(isTaggedHere(inventory, basis, volume) ?? isDetached(volume)))
      continue;
    const cost = costOf(basis, volume);
    yield { key: volume.id, of: 'volumes', costOwner: aboutVolume(volume), bytes: volume.sizeGiB * GIB, cost };
  }
}

/** For a user who may not read PVs. */
function* chargesOfClaims(inventory: Inventory): Generator<Charge> {
  for (const claim of inventory.claims?.values().filter(({ phase }) => phase === 'Bound') ?? []) {
    const { uid, bytes = 0 } = claim;
    yield { key: uid, of: 'volumes', costOwner: aboutClaim(inventory, claim), bytes, cost: 'unpriced' };
  }
}

/** A snapshot that several contents name is charged to one that has its VolumeSnapshot. */
function* chargesOfContents(inventory: Inventory, { prices }: PriceBasis): Generator<Charge> {
  const { bound = [], loose = [] } = Object.groupBy(inventory.snapshotContents?.values() ?? [], (content) =>
    snapshotOf(inventory, content) ? 'bound' : 'loose',
  );
  for (const content of bound.concat(loose)) {
    const snapshot = snapshotOf(inventory, content);
    const costOwner = snapshot ? aboutSnapshot(inventory, snapshot, content) : aboutContent(inventory, content);
    const stored = costOfContent(inventory, prices, content);
    if (stored) yield { ...stored, key: contentKey(content), of: 'snapshots', costOwner };
  }
}

/** The EBS snapshots of this cluster's volumes, whoever took them, and those that have its tags. */
function* chargesWithoutContent(inventory: Inventory, basis: PriceBasis): Generator<Charge> {
  const { snapshotContents, ebsSnapshots } = inventory;
  if (!ebsSnapshots?.byId.size) return;
  const named = new Set(snapshotContents?.values().map((content) => ebsSnapshotOf(inventory, content)));
  const pvsByHandle = Map.groupBy(pvsInUseFirst(inventory), ({ handle }) => handle);
  const costOwnerOf = (snapshot: EbsSnapshot): CostOwner | undefined => {
    const pv = snapshot.volumeId && pvsByHandle.get(snapshot.volumeId)?.[0];
    if (!pv) return isTaggedHere(inventory, basis, snapshot) ? aboutEbsSnapshot(snapshot) : undefined;
    const costOwner = aboutPv(inventory, pv);
    return { ...costOwner, labels: firstLabels(costOwner.labels, snapshot.labels) };
  };
  for (const snapshot of ebsSnapshots.byId.values().filter((each) => !named.has(each))) {
    const [costOwner, stored] = [costOwnerOf(snapshot), costOfEbsSnapshot(basis.prices, snapshot)];
    if (costOwner && stored) yield { ...stored, key: ebsSnapshotKey(snapshot.id), of: 'snapshots', costOwner };
  }
}

/** For a user who may not read VolumeSnapshotContents. */
function* chargesOfSnapshots(inventory: Inventory): Generator<Charge> {
  for (const snapshot of inventory.snapshots?.values().filter(({ ready }) => ready) ?? []) {
    const { uid, bytes = 0 } = snapshot;
    yield { key: uid, of: 'snapshots', costOwner: aboutSnapshot(inventory, snapshot), bytes, cost: 'unpriced' };
  }
}

function* chargesOf(inventory: Inventory, basis: PriceBasis): Generator<Charge> {
  if (inventory.pvs) {
    yield* chargesOfPvs(inventory, basis);
    yield* chargesWithoutPv(inventory, basis);
  } else yield* chargesOfClaims(inventory);
  yield* chargesOfContents(inventory, basis);
  yield* chargesWithoutContent(inventory, basis);
  // EC2's list may have the VolumeSnapshots too, and only their contents say which is which.
  if (!inventory.snapshotContents && !inventory.ebsSnapshots?.byId.size) yield* chargesOfSnapshots(inventory);
}

function add(spend: Spend, { of, bytes, cost }: Charge): Spend {
  for (const tally of cost === 'unpriced' ? [spend, spend.unpriced] : [spend]) {
    tally[of]++;
    tally.sizeGiB += bytes / GIB;
  }
  if (cost === 'unpriced') return spend;
  spend.monthlyUsd += cost;
  if (of === 'snapshots') spend.snapshotsUsd += cost;
  return spend;
}

/**
 * What each group's volumes and snapshots cost a month, unrounded. Each counts once, however many objects name it.
 * `groupOf` returns undefined for what is not to be counted.
 */
export function spendByGroup(
  inventory: Inventory,
  basis: PriceBasis,
  groupOf: (costOwner: CostOwner) => string | undefined,
): Map<string, Spend> {
  const groups = new Map<string, Spend>();
  const counted = new Set<string>();
  for (const charge of chargesOf(inventory, basis)) {
    const group = groupOf(charge.costOwner);
    if (group === undefined || counted.has(charge.key)) continue;
    counted.add(charge.key);
    groups.set(group, add(groups.get(group) ?? noSpend(), charge));
  }
  return groups;
}
