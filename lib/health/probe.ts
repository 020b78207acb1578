import * as z from 'zod';
import { checkFormat, type Key, LEDGER_FORMAT, type Table } from '../ledger/table.ts';

export const CHECKS = ['cluster', 'ledger', 'rights', 'driver'] as const;

export const problemSchema = z.object({ check: z.enum(CHECKS), reason: z.string() });
const answerSchema = z.object({ sentAt: z.number(), answeredAt: z.number(), problems: z.array(problemSchema) });

/** Something that keeps a controller from everyone's work. No tenant's object can cause one. */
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
