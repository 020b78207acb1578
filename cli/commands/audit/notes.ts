import type { Context } from './checks/check.ts';
import type { Inventory } from './inventory.ts';
import { isEbs } from './inventory.ts';
import { LIST_PRICES } from './prices.ts';
import type { Spend } from './report.ts';
import { labelKeysOf, type Scope } from './scope.ts';

type Note = string | false | undefined;

const given = (notes: Note[]): string[] => notes.flatMap((note) => note || []);

/** Notes that say which sources the findings are based on. */
export function notesOnSources(
  inventory: Inventory,
  { clusterIds, prices }: Pick<Context, 'clusterIds' | 'prices'>,
  scope: Scope,
): string[] {
  const { ebs, ledger, pvs, unread } = inventory;
  return given([
    ...[...clusterIds].map(([id, source]) => `The cluster is ${id} in EBS tags, going by ${source}`),
    ledger?.listing && "Stowage's ledger was read",
    !ebs && pvs?.values().some(isEbs) && `Types and sizes are the cluster's word, not EC2's: ${unread.ebs}`,
    ebs && prices === LIST_PRICES && ebs.region !== 'us-east-1' && `Prices in ${ebs.region} may differ: see --prices`,
    unread.namespaces && labelKeysOf(scope).length > 0 && `The namespaces' labels do not count: ${unread.namespaces}`,
  ]);
}

function gapInSnapshots({ ebs, ebsSnapshots, snapshots, snapshotContents, unread }: Inventory): Note {
  const reason = unread.snapshotContents ?? unread.snapshots ?? (ebs && unread.ebsSnapshots);
  if (reason) return `Spend may leave out snapshots: ${reason}`;
  return (
    !ebsSnapshots && !snapshots && !snapshotContents && 'Spend leaves out snapshots, which none of these checks reads'
  );
}

/** Where the spend is not exact. */
export function notesOnSpend(inventory: Inventory, { snapshotsUsd }: Spend): string[] {
  return given([
    inventory.unread.pvs && `No volume has a price without its PV: ${inventory.unread.pvs}`,
    gapInSnapshots(inventory),
    snapshotsUsd > 0 &&
      "What snapshots cost is an upper bound. One is priced at its volume's size unless EC2 gives its full size, and a block that several share is billed once",
  ]);
}
