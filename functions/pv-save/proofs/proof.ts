import * as z from 'zod';
import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { checkFormat, type Key, LEDGER_FORMAT } from '../../../lib/ledger/table.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';

const questionSchema = z.discriminatedUnion('about', [
  z.object({ about: z.literal('volumes') }),
  z.object({ about: z.literal('snapshots'), ids: z.array(z.string()) }),
  z.object({ about: z.literal('trial'), parameters: z.record(z.string(), z.string()) }),
]);

/** `names` is cut short where the item would not hold them all. */
const someNames = z.object({ count: z.number(), names: z.array(z.string()) });

const volumesSchema = z.object({
  count: z.number(),
  region: z.string(),
  location: z.union([z.enum(['right', 'unknown']), z.object({ problem: z.string() })]),
  /** Volume ids. */
  untagged: someNames,
  /** These three are names of PVs. `foreignRetained` are under the policy Retain. */
  missing: someNames,
  foreign: someNames,
  foreignRetained: someNames,
});

const answerSchema = z.object({
  problem: z.string().optional(),
  /** A policy refused the trial volume outright. */
  forbidden: z.boolean().optional(),
  volumes: volumesSchema.optional(),
  snapshots: z.object({ region: z.string(), untagged: z.array(z.string()), foreign: z.array(z.string()) }).optional(),
});

const proofSchema = z.object({ question: questionSchema, answer: answerSchema.optional() });

export type Question = z.infer<typeof questionSchema>;
export type Answer = z.infer<typeof answerSchema>;
export type VolumeFindings = z.infer<typeof volumesSchema>;
export type Names = z.infer<typeof someNames>;

type Ledger = Pick<Cluster, 'cluster' | 'table' | 'clock'>;

/** DynamoDB's TTL removes the item of a command that was interrupted. */
const LIFETIME = 60 * MINUTE;

/**
 * The ledger item through which `stowage adopt` has pv-save check something with its own IAM role. The command writes
 * the question, pv-save adds the answer, and the command removes the item.
 */
export class Proof {
  readonly #table: Ledger['table'];
  readonly #key: Key;
  readonly #ttl: number;

  constructor({ cluster, table, clock }: Ledger, uid: string) {
    this.#ttl = Math.ceil((clock.now() + LIFETIME) / SECOND);
    this.#table = table;
    this.#key = { pk: `${cluster}#cluster`, sk: `proof#${uid}` };
  }

  async ask(question: Question): Promise<void> {
    await this.#table.put({ ...this.#key, v: LEDGER_FORMAT, ttl: this.#ttl, question });
  }

  async read(): Promise<z.infer<typeof proofSchema> | undefined> {
    const item = await this.#table.get(this.#key);
    return item && proofSchema.parse(checkFormat(item));
  }

  /** Does nothing if the question is answered, or has been withdrawn. */
  async answer(question: Question, answer: Answer): Promise<void> {
    await this.#table.put(
      { ...this.#key, v: LEDGER_FORMAT, ttl: this.#ttl, question, answer },
      {
        all: [
          { path: 'question', is: 'present' },
          { path: 'answer', is: 'absent' },
        ],
      },
    );
  }

  async remove(): Promise<void> {
    await this.#table.delete(this.#key);
  }
}
