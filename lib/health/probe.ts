import * as z from 'zod';
import { checkFormat, type Key, LEDGER_FORMAT, type Table } from '../ledger/table.ts';
import type { Message } from '../runtime/message.ts';

const PROBE_KIND = 'StowageProbe';

/**
 * Asks a controller whether it could work in a cluster now. Its UID is the time at which it was sent. No namespace can
 * have its name, so a function of a release without probes finds nothing to do.
 */
export const probeMessage = (cluster: string, now: number): Message => ({
  cluster,
  kind: PROBE_KIND,
  namespace: '',
  name: 'probe.stowage.dev',
  uid: String(now),
});

export const isProbe = ({ kind, uid }: Message): boolean => kind === PROBE_KIND && /^\d{1,15}$/.test(uid);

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
