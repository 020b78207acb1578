import { SECOND } from '../../../lib/clock.ts';
import type { Context } from './checks/check.ts';
import { type CheckResults, runChecks } from './checks/index.ts';
import type { Inventory } from './inventory.ts';
import { clusterIdsOf } from './ownership.ts';
import { type InventoryRequest, readInventory } from './read/inventory.ts';

/** Long enough for a controller that is keeping up to take its next step. */
export const BETWEEN_READINGS = 5 * SECOND;

export type CheckSettings = Pick<Context, 'prices' | 'fixes' | 'stuckAfter'>;

/** Reads the cluster once, and runs the checks on that. `audit` and `fix` both do so, and so find the same. */
export async function examine(
  request: InventoryRequest,
  terms: CheckSettings,
): Promise<{ inventory: Inventory; context: Omit<Context, 'skip'>; results: CheckResults }> {
  const { clusterIds, hasTrash } = request.site;
  const inventory = await readInventory(request);
  const context = { ...terms, now: Date.now(), hasTrash, clusterIds: clusterIdsOf(inventory, clusterIds) };
  return { inventory, context, results: runChecks(inventory, context, request.checks) };
}
