import * as z from 'zod';
import { savedClaim } from '../../lib/hold/saved-claim.ts';
import type { PersistentVolume } from '../../lib/kube/objects.ts';
import { checkFormat, type Key } from '../../lib/ledger/table.ts';
import type { Cluster } from '../../lib/runtime/ports.ts';
import { validate } from '../../lib/validate.ts';

type Ledger = Pick<Cluster, 'table' | 'cluster'>;

const strings = z.record(z.string(), z.string()).optional();

/** Trash record format 1, in which release 0.2.0 kept its trash in the ledger: the fields that a hold needs. */
const oldRecord = z.object({
  /** `entering`: its PV may not have been set to Retain. */
  phase: z.enum(['entering', 'kept']),
  clusterUid: z.string(),
  pv: z.object({
    metadata: z.object({ name: z.string(), labels: strings, annotations: strings }),
    spec: z.custom<PersistentVolume['spec']>((spec) => Boolean(spec)),
  }),
  /** The PV had its provisioner's finalizer, which Retain then took off. */
  provisionerFinalizer: z.boolean().optional(),
  claim: savedClaim,
  namespaceUid: z.string(),
  keepMs: z.number(),
  deletedAt: z.number(),
  expiresAt: z.number(),
  /** The UID of the claim that was seen to be gone when the time began to run. */
  releasedBy: z.string().optional(),
  purged: z.boolean().optional(),
});

export type OldRecord = z.infer<typeof oldRecord>;

const keyOf = ({ cluster }: Ledger, partition: string, sk = ''): Key => ({ pk: `${cluster}#${partition}`, sk });

export async function readOldRecord(ledger: Ledger, pvName: string): Promise<OldRecord | undefined> {
  const item = await ledger.table.get(keyOf(ledger, 'trash', pvName));
  return item && validate(oldRecord, JSON.parse(String(checkFormat(item).record)), `ledger item ${item.pk} ${item.sk}`);
}

/** Returns the names of the records' PVs. */
export async function listOldRecords(ledger: Ledger): Promise<string[]> {
  return (await ledger.table.query(keyOf(ledger, 'trash').pk)).map(({ sk }) => sk);
}

/** Each record has an index item under its expiry. That is removed first, since only the record leads to it. */
export async function removeOldRecord(ledger: Ledger, record: OldRecord | undefined): Promise<void> {
  if (!record) return;
  const { name } = record.pv.metadata;
  await ledger.table.delete(keyOf(ledger, 'trash-due', `${new Date(record.expiresAt).toISOString()}#${name}`));
  await ledger.table.delete(keyOf(ledger, 'trash', name));
}

/** The `KEEP_DELETED` that a StorageClass once had. Release 0.2.0 kept it in the ledger, not on the PVs. */
export async function readOldClassTime(ledger: Ledger, className: string): Promise<string | undefined> {
  const item = className ? await ledger.table.get(keyOf(ledger, 'trash-class', className)) : undefined;
  return item && String(checkFormat(item).keep);
}
