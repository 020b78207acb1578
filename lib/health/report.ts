import * as z from 'zod';
import { checkFormat, type Key, LEDGER_FORMAT, type Table } from '../ledger/table.ts';
import { problemSchema } from './probe.ts';

/** The one partition that a bridge may read. Its items name no tenant's object. */
export const HEALTH_PARTITION = '#health';

const consumerSchema = z.object({
  controller: z.string(),
  /** Of the last answer that a sweep has seen. */
  answeredAt: z.number().optional(),
  /** When the first probe since that answer was sent. */
  askedAt: z.number(),
  /** How long the last probe waited in the queue, or has been waiting. Undefined until one has been sent. */
  lagMs: z.number().optional(),
  problems: z.array(problemSchema),
});

const workSchema = z.object({
  groups: z.array(z.object({ controller: z.string(), state: z.string(), count: z.number(), oldestAt: z.number() })),
  stuck: z.number(),
  unreadable: z.number(),
});

const driverSchema = z.object({ name: z.string(), tenure: z.string(), servedBy: z.string(), lost: z.boolean() });

const reportSchema = z.object({
  at: z.number(),
  /** Whether the sweep did all of its work. */
  swept: z.boolean(),
  consumers: z.array(consumerSchema),
  /** Undefined if the entries could not be listed. */
  work: workSchema.optional(),
  /** Without those whose Leases could not be read. */
  drivers: z.array(driverSchema),
});

/** What the last sweep found in one cluster. Its size does not grow with the cluster. */
export type HealthReport = z.infer<typeof reportSchema>;
export type ConsumerHealth = z.infer<typeof consumerSchema>;
export type WorkSummary = z.infer<typeof workSchema>;
export type DriverHealth = z.infer<typeof driverSchema>;

const reportKey = (cluster: string): Key => ({ pk: HEALTH_PARTITION, sk: cluster });

export async function readReport(table: Pick<Table, 'get'>, cluster: string): Promise<HealthReport | undefined> {
  const item = await table.get(reportKey(cluster));
  return item && reportSchema.parse(checkFormat(item));
}

export async function writeReport(table: Table, cluster: string, report: HealthReport): Promise<void> {
  await table.put({ ...reportKey(cluster), v: LEDGER_FORMAT, ...report });
}
