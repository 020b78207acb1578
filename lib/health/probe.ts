import * as z from 'zod';
import { checkFormat, type Key, LEDGER_FORMAT, type Table } from '../ledger/table.ts';

/** What each probe tries. They are the values of the metric `probe_failed`'s label `check`. */
export const CHECKS = ['cluster', 'ledger', 'rights', 'driver'] as const;

export const problemSchema = z.object({ check: z.enum(CHECKS), reason: z.string() });
const answerSchema = z.object({ sentAt: z.number(), answeredAt: z.number(), problems: z.array(problemSchema) });

/** Something that stops a controller for all tenants. No tenant's object can cause one. */
export type Problem = z.infer<typeof problemSchema>;
export type ProbeAnswer = z.infer<typeof answerSchema>;

export const probeKey = (cluster: string, sk: string): Key => ({ pk: `${cluster}#probes`, sk });

/** Returns each controller's last answer. */
export async function readAnswers(table: Table, cluster: string): Promise<Map<string, ProbeAnswer>> {
  const items = await table.query(probeKey(cluster, '').pk);
  return new Map(items.map((item) => [item.sk, answerSchema.parse(checkFormat(item))]));
}

/**
 * What a controller found when it last tried a driver that has sidecars, and that driver's Leases. Such a driver is
 * probed with each renewal of its Leases, since the renewal depends on the result.
 */
export interface DriverProbe {
  /** New with every write, so that `stowage adopt` can wait for a fresh result. */
  revision: string;
  at: number;
  problem?: string;
}

export const driverProbeKey = (cluster: string, controller: string, driver: string): Key => ({
  pk: `${cluster}#cluster`,
  sk: `readiness#${controller}#${driver}`,
});

export async function readDriverProbe(table: Table, key: Key): Promise<DriverProbe | undefined> {
  const item = await table.get(key);
  return item && (checkFormat(item) as unknown as DriverProbe);
}

export async function writeProbeResult(table: Table, key: Key, result: ProbeAnswer | DriverProbe): Promise<void> {
  await table.put({ ...key, v: LEDGER_FORMAT, ...result });
}
