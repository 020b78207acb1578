import * as z from 'zod';
import type { CreateRequest } from '../../../lib/backends/backend.ts';
import { storedDriverName } from '../../../lib/config/driver.ts';
import type { Draft, PersistentVolume } from '../../../lib/kube/objects.ts';
import type { EntryOwner } from '../../../lib/ledger/entry.ts';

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
  /** A correction took this request's place, so a volume that it makes is deleted. */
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

const created = common.extend({
  handle: z.string(),
  /**
   * The time from which no earlier save can still land. It is zero if every save is known to have failed, so any other
   * value, even a past one, means that the volume may have had a PV.
   */
  quietAt: z.number(),
  /**
   * The handle comes from a repeated call, or from a worker that had stalled. Other workers may have saved a PV before that,
   * so the volume may be there even if that PV was reclaimed.
   */
  recreated: z.boolean().optional(),
  /** A user may have had a PV for the volume, and removed it to keep the data. Stowage leaves the volume alone. */
  kept: z.boolean().optional(),
});

/** The volume exists, and has no PV that Stowage knows of. `tries` counts the saves that have failed. */
const saving = created.extend({
  phase: z.literal('saving'),
  pv: draftVolume,
  tries: z.number(),
  /** The request that made the volume. After a restore it is repeated, since the volume may have been given up. */
  request: createRequest.optional(),
  /** Set after a failed save, and cleared in the ledger before the next. A worker that dies meanwhile has begun none. */
  betweenSaves: z.boolean().optional(),
});

/** The PV exists, and an earlier save may still land. If the PV went now, that save would bring it back. */
const saved = created.extend({ phase: z.literal('saved') });

/** The volume is to be deleted. No save follows this state. */
const discarding = created.extend({ phase: z.literal('discarding'), why: z.string() });

/** A call may have made the volume. Only success or an operator ends this, and the request never changes. */
const creating = common.extend({
  phase: z.literal('creating'),
  request: createRequest,
  /** Complete but for what only the driver's answer tells. */
  pv: draftVolume,
  /** Stowage made no first call. The claim was waiting while a sidecar led, so that may have. */
  inherited: z.boolean().optional(),
  /** Set while the request is only a record of a sidecar's. Unless Stowage serves, it makes no call before this time. */
  leftToSidecarUntil: z.number().optional(),
  /** Only release 0.1.0 wrote this: the answer to a worker that outlived its entry. That volume may be gone since. */
  answered: z.discriminatedUnion('phase', [saving, discarding]).optional(),
});

export type Holding = z.infer<typeof holding>;
export type Creating = z.infer<typeof creating>;
export type Saving = z.infer<typeof saving>;
export type Saved = z.infer<typeof saved>;
export type Discarding = z.infer<typeof discarding>;

/** What pv-save's entry for a claim holds. An entry without a state, such as a PV's, is only a lease or a backoff. */
export type ProvisionState = Holding | Creating | Saving | Saved | Discarding;

/** All that it takes to finish a provisioning after its claim and its class are gone. */
export type ProvisionOptions = Omit<Creating, 'phase' | 'answered'>;

/** pv-save writes these entries. storage-client and `stowage audit` read them, to see volumes that have no PV yet. */
export const PROVISION_ENTRIES: EntryOwner<ProvisionState> = {
  name: 'pv-save',
  state: z.discriminatedUnion('phase', [holding, creating, saving, saved, discarding]),
  afterRestore: (state) => ({ ...state, restored: true }),
};
