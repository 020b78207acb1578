import * as z from 'zod';
import { checkFormat, type Key, LEDGER_FORMAT, type Table } from '../ledger/table.ts';
import type { Cluster } from '../runtime/ports.ts';

/** What each probe tries. They are the values of the metric `probe_failed`'s label `check`. */
export const CHECKS = ['cluster', 'ledger', 'rights', 'driver'] as const;

export const problemSchema = z.object({ check: z.enum(CHECKS), reason: z.string() });
const answerSchema = z.object({ sentAt: z.number(), answeredAt: z.number(), problems: z.array(problemSchema) });

/** Something that stops a controller for all tenants. No tenant's object can cause one. */
export type Problem = z.infer<typeof problemSchema>;
export type ProbeAnswer = z.infer<typeof answerSchema>;

export const probeKey = (cluster: string, sk: string): Key => ({ pk: `${cluster}#probes`, sk });

export async function writeAnswer(table: Table, key: Key, answer: ProbeAnswer): Promise<void> {
  await table.put({ ...key, v: LEDGER_FORMAT, ...answer });
}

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

type Ledger = Pick<Cluster, 'cluster' | 'table'>;

const driverProbeKey = (cluster: string, controller: string, driver: string): Key => ({
  pk: `${cluster}#cluster`,
  sk: `readiness#${controller}#${driver}`,
});

export async function readDriverProbe(
  { cluster, table }: Ledger,
  controller: string,
  driver: string,
): Promise<DriverProbe | undefined> {
  const item = await table.get(driverProbeKey(cluster, controller, driver));
  return item && (checkFormat(item) as unknown as DriverProbe);
}

export async function writeDriverProbe(
  { cluster, table }: Ledger,
  controller: string,
  driver: string,
  probe: DriverProbe,
): Promise<void> {
  await table.put({ ...driverProbeKey(cluster, controller, driver), v: LEDGER_FORMAT, ...probe });
}
