import { SECOND } from '../../../lib/clock.ts';
import { isEnabled } from '../../../lib/config/schema.ts';
import { isForbidden } from '../../../lib/kube/errors.ts';
import { readGate } from '../../../lib/runtime/gate.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';

/** An adoption takes longer than this, so every worker knows of it before Stowage makes its first call. */
const CACHE_TTL = 5 * SECOND;

/** Functions are upgraded before the chart, whose roles may not allow reading the Leases yet. */
async function isServed(cluster: Cluster, driver: string): Promise<boolean> {
  try {
    return ['stowage', 'nobody'].includes((await readGate(cluster, driver)).servedBy);
  } catch (error) {
    if (isForbidden(error)) return false;
    throw error;
  }
}

/** The drivers whose volumes only Stowage makes and changes. For these, a newer class passes admission before it is used. */
export async function readServedDrivers(cluster: Cluster): Promise<string[]> {
  const { settings, clock, memo } = cluster;
  if (!isEnabled(settings, 'pv-save') || !isEnabled(settings, 'modify')) return [];
  const last = memo.get(readServedDrivers, () => ({ until: 0, drivers: [] as string[] }));
  const now = clock.now();
  if (now < last.until) return last.drivers;
  const served = await Promise.all(
    settings.drivers.keys().map(async (driver) => ((await isServed(cluster, driver)) ? [driver] : [])),
  );
  return Object.assign(last, { until: now + CACHE_TTL, drivers: served.flat() }).drivers;
}
