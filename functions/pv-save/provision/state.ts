import * as z from 'zod';
import type { CreateRequest } from '../../../lib/backends/backend.ts';
import { hasRetiredName, PROVISIONED_BY } from '../../../lib/backends/ownership.ts';
import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { storedDriverName } from '../../../lib/config/driver.ts';
import type { Draft, PersistentVolume } from '../../../lib/kube/objects.ts';
import { dueAt, type Entry, type EntryOwner } from '../../../lib/ledger/entry.ts';
import type { ObjectKey } from '../../../lib/runtime/request.ts';

export type DraftVolume = Draft<PersistentVolume>;

/** A value that is sent on exactly as it was stored. Only the fields that Stowage itself reads are checked. */
const verbatim = <T>(fields: z.ZodRawShape): z.ZodType<T> => z.looseObject(fields) as unknown as z.ZodType<T>;

const createRequest = verbatim<CreateRequest>({ name: z.string(), bytes: z.string() });
const draftVolume = verbatim<DraftVolume>({ metadata: z.looseObject({ name: z.string() }), spec: z.looseObject({}) });

const common = z.object({
  driver: storedDriverName,
  storageClassName: z.string(),
  /** The provisioner Secret, whose values are read for each call. */
  secret: z.object({ name: z.string(), namespace: z.string() }).optional(),
  /** The claim or snapshot that must stay until the volume exists. */
  source: z.object({ kind: z.string(), namespace: z.string(), name: z.string(), uid: z.string() }).optional(),
  /** How many of the claim's requests were superseded. The count gives each request a volume name of its own. */
  corrections: z.number().optional(),
  /** A digest of the classes and the node from which the request was made. */
  fingerprint: z.string().optional(),
  /**
   * The claim's class or node changed, and a new request replaced this one. A volume that this one makes is deleted.
   */
  superseded: z.boolean().optional(),
  /** A resourceVersion at which the volume had no PV. The PV's history is read from here. */
  absentAt: z.string().optional(),
  /** The state is from before a restore. Its volume may have been used since, and kept by a user or an operator. */
  restored: z.boolean().optional(),
});

/** No call can have made a volume. The state only carries what the claim's next request needs. */
const holding = common.extend({
  phase: z.literal('holding'),
  /** Raised after a call that used up its EC2 client token, so that the next request gets another. */
  generation: z.number().optional(),
});

/** What is known of the requests that were sent to create a volume's PV. */
interface PvCreates {
  /** A create that got no answer may still be applied by the API server until this time. */
  lastCreateMayApplyUntil: number;
  /** False only while every create is known to have failed. Otherwise a user may have had the PV, and removed it. */
  mayHaveHadPv: boolean;
}

export const NO_PV_CREATED: PvCreates = { lastCreateMayApplyUntil: 0, mayHaveHadPv: false };

export const pvMayBeCreatedUntil = (time: number): PvCreates => ({ lastCreateMayApplyUntil: time, mayHaveHadPv: true });

/** The ledger stores both fields of `PvCreates` as one, `quietAt`, which is zero if no PV can have been created. */
function withPvCreates<Stored extends z.ZodType<{ quietAt: number }>>(
  stored: Stored,
): z.ZodCodec<Stored, z.ZodCustom<Omit<z.output<Stored>, 'quietAt'> & PvCreates>> {
  return z.codec(stored, z.custom<Omit<z.output<Stored>, 'quietAt'> & PvCreates>(), {
    decode: ({ quietAt, ...rest }) => ({ ...rest, lastCreateMayApplyUntil: quietAt, mayHaveHadPv: quietAt > 0 }),
    encode: ({ lastCreateMayApplyUntil, mayHaveHadPv, ...rest }) =>
      ({ ...rest, quietAt: Math.max(lastCreateMayApplyUntil, Number(mayHaveHadPv)) }) as z.output<Stored>,
  });
}

const created = common.extend({
  handle: z.string(),
  quietAt: z.number(),
  /**
   * The handle comes from a repeated call, or from a worker that had stalled. Other workers may have saved a PV before
   * that, so the volume may be there even if that PV was reclaimed.
   */
  recreated: z.boolean().optional(),
  /** A user may have had a PV for the volume, and removed it to keep the data. Stowage leaves the volume alone. */
  kept: z.boolean().optional(),
});

/** The volume exists, and has no PV that Stowage knows of. `tries` counts the saves that have failed. */
const saving = withPvCreates(
  created.extend({
    phase: z.literal('saving'),
    pv: draftVolume,
    tries: z.number(),
    /** The request that made the volume. After a restore it is repeated, since the volume may have been given up. */
    request: createRequest.optional(),
    /**
     * Set after a failed save, and cleared in the ledger before the next: a worker that died with it set sent no
     * create.
     */
    betweenSaves: z.boolean().optional(),
  }),
);

/** The PV exists, and an earlier save may still land. If the PV went now, that save would bring it back. */
const saved = withPvCreates(created.extend({ phase: z.literal('saved') }));

/** The volume is to be deleted. No save follows this state. */
const discarding = withPvCreates(created.extend({ phase: z.literal('discarding'), why: z.string() }));

/** A call may have made the volume. After an unclear answer, only proof that it made none undoes that. */
const creating = common.extend({
  phase: z.literal('creating'),
  request: createRequest,
  /** The PV to save, without the handle, the size and the topology, which come with the driver's answer. */
  pv: draftVolume,
  /**
   * Stowage did not send the request. It recorded it because a sidecar led while the claim waited, and may have sent
   * it.
   */
  inherited: z.boolean().optional(),
  /**
   * Set while the request is only a record of a sidecar's. Unless Stowage serves, it makes no call before this time.
   */
  leftToSidecarUntil: z.number().optional(),
  /** Only release 0.1.0 wrote this: the answer to a worker that outlived its entry. That volume may be gone since. */
  answered: z.discriminatedUnion('phase', [saving, discarding]).optional(),
});

export type NoVolume = z.infer<typeof holding>;
export type Creating = z.infer<typeof creating>;
export type Saving = z.infer<typeof saving>;
export type Saved = z.infer<typeof saved>;
export type Discarding = z.infer<typeof discarding>;

/** What pv-save's entry for a claim holds. An entry without a state, such as a PV's, is only a lease or a backoff. */
export type ProvisionState = NoVolume | Creating | Saving | Saved | Discarding;

/** All that it takes to finish a provisioning after its claim and its class are gone. */
export type ProvisionOptions = Omit<Creating, 'phase' | 'answered'>;

/** pv-save writes these entries. storage-client and `stowage audit` read them, to see volumes that have no PV yet. */
export const PROVISION_ENTRIES: EntryOwner<ProvisionState> = {
  name: 'pv-save',
  state: z.discriminatedUnion('phase', [holding, creating, saving, saved, discarding]),
  afterRestore: (state) => ({ ...state, restored: true }),
};

/** How long a write can still land after its deadline: the API server's own 34 s, and 2 s for clocks that differ. */
export const LATE_WRITE = 36 * SECOND;

/** How long AWS advises to wait for a new resource to show in EC2's descriptions. */
const DESCRIBE_LAG = 5 * MINUTE;

/**
 * A request that was made under EBS's retired provisioner name had a different client token, so repeating it now could
 * make a second volume. Its volume is only searched for, once EC2 must show the result of the last call.
 */
function withCurrentName(entry: Entry<ProvisionState>): ProvisionState | undefined {
  const { state, createdAt } = entry;
  if (!state || !('pv' in state) || !hasRetiredName(state.pv)) return state;
  const { pv, request, driver } = state;
  const metadata = { ...pv.metadata, annotations: { ...pv.metadata.annotations, [PROVISIONED_BY]: driver } };
  const findOnlyFrom = Math.max(createdAt, dueAt(entry)) + DESCRIBE_LAG;
  return { ...state, pv: { ...pv, metadata }, ...(request && { request: { ...request, findOnlyFrom } }) };
}

/**
 * Returns the entry's state, with what follows from the entry's other fields, such as a lease that was never released.
 */
export function stateOf(entry: Entry<ProvisionState>): ProvisionState | undefined {
  const { leasedUntil, fingerprint } = entry;
  const state = withCurrentName(entry);
  // A worker that never let go of the lease may have begun a save at any time before the lease ended.
  if (state?.phase === 'saving' && leasedUntil && !state.betweenSaves) {
    return { ...state, ...pvMayBeCreatedUntil(Math.max(state.lastCreateMayApplyUntil, leasedUntil + LATE_WRITE)) };
  }
  // In the first release's entries, only the entry has the request's fingerprint.
  return state?.phase === 'creating' ? { ...state, fingerprint: state.fingerprint ?? fingerprint } : state;
}

/** Returns what the claim's next request must know once `state` has left no volume, or undefined if that is nothing. */
export function withoutVolume(state: ProvisionState | undefined, generation?: number): NoVolume | undefined {
  if (!state || state.superseded) return undefined;
  const { driver, storageClassName, corrections } = state;
  const next = generation ?? (state.phase === 'holding' ? state.generation : undefined);
  return next || corrections
    ? { phase: 'holding', driver, storageClassName, generation: next || undefined, corrections }
    : undefined;
}

/** A superseded request has a ledger entry of its own, under its claim's UID and its own number. */
export const supersededKey = (claim: ObjectKey, { corrections = 0 }: Creating): ObjectKey => ({
  ...claim,
  uid: `${claim.uid}#${corrections + 1}`,
});

/** Returns the key of the claim that a ledger entry is about. */
export const claimKeyOf = (entry: ObjectKey): ObjectKey => ({ ...entry, uid: entry.uid.replace(/#\d+$/, '') });
