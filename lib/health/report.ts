import * as z from 'zod';
import { MINUTE, SECOND } from '../clock.ts';
import { checkFormat, type Key, LEDGER_FORMAT, type Table } from '../ledger/table.ts';
import { problemSchema } from './probe.ts';

/** The only partition of the ledger that a bridge may read. Its items name no tenant's object. */
export const HEALTH_PARTITION = '#health';

/** The sweep runs every minute, so an older report says nothing about the present. */
const MAX_REPORT_AGE = 5 * MINUTE;

const controllerSchema = z.object({
  controller: z.string(),
  /** When the controller gave the last answer that a sweep has seen. */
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

const driverSchema = z.object({
  name: z.string(),
  /** A `LeadershipState`. */
  tenure: z.string(),
  servedBy: z.string(),
  /** Stowage has stopped serving the driver, and no operator asked it to. */
  lost: z.boolean(),
});

const reportSchema = z.object({
  /** When the sweep ran. */
  at: z.number(),
  /** Whether the sweep did all of its work. */
  swept: z.boolean(),
  /** The controllers that are on. */
  consumers: z.array(controllerSchema),
  /** Undefined if the ledger's entries could not be listed. */
  work: workSchema.optional(),
  /** Without those whose Leases could not be read. */
  drivers: z.array(driverSchema),
});

/** One cluster's health, as the sweep stores it for the bridge. Its size does not grow with the cluster. */
export type HealthReport = z.infer<typeof reportSchema>;
export type ControllerHealth = z.infer<typeof controllerSchema>;
export type WorkSummary = z.infer<typeof workSchema>;

export const isRecent = ({ at }: { at: number }, now: number): boolean => now - at <= MAX_REPORT_AGE;

/** For how long a controller had answered no probe when the sweep ran. */
export const silenceSeconds = ({ askedAt }: ControllerHealth, { at }: HealthReport): number => (at - askedAt) / SECOND;

/** A controller that is silent for longer has missed three probes, and counts as stopped. */
export const MAX_SILENCE_SECONDS = 150;

/** Whether the controller answered the latest probe. If not, it is unknown whether it has problems. */
export const hasAnswered = ({ askedAt, lagMs }: ControllerHealth, { at }: { at: number }): boolean =>
  askedAt === at && lagMs !== undefined;

const reportKey = (cluster: string): Key => ({ pk: HEALTH_PARTITION, sk: cluster });

export async function readReport(table: Pick<Table, 'get'>, cluster: string): Promise<HealthReport | undefined> {
  const item = await table.get(reportKey(cluster));
  return item && reportSchema.parse(checkFormat(item));
}

/** Only the schema's fields are stored. */
export async function writeReport(table: Table, cluster: string, report: HealthReport): Promise<void> {
  await table.put({ ...reportKey(cluster), v: LEDGER_FORMAT, ...reportSchema.parse(report) });
}
