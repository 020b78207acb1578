import type { Draft, PersistentVolume } from '../../lib/kube/objects.ts';
import type { SecretRef } from '../../lib/kube/secrets.ts';
import type { ObjectKey } from '../../lib/loop/message.ts';
import type { CreateRequest } from '../../lib/volumes/backend.ts';

export type DraftVolume = Draft<PersistentVolume>;

interface Common {
  driver: string;
  storageClassName: string;
  /** The provisioner Secret, whose values are read for each call. */
  secret?: SecretRef;
  /** The claim or snapshot that must stay until the volume exists. */
  source?: ObjectKey;
}

/** All that it takes to finish a provisioning after its claim and its class are gone. */
export interface Order extends Common {
  request: CreateRequest;
  /** Complete but for what only the driver's answer tells. */
  pv: DraftVolume;
}

/** Holds a source, or a generation, for the next request. No call is in doubt, so this state may be dropped. */
export interface Holding extends Common {
  phase: 'holding';
  generation?: number;
}

/** A call may have made the volume. Only success or an operator settles this, and the request never changes. */
export interface Creating extends Order {
  phase: 'creating';
  /** What a worker that outlived its entry was answered. Others may have deleted that volume, and its source, since. */
  answered?: Saving | Discarding;
}

/** The volume exists, and has no PV that Stowage knows of. */
export interface Saving extends Common {
  phase: 'saving';
  handle: string;
  pv: DraftVolume;
  /** Failed saves so far. */
  tries: number;
  /** From this time on, no earlier save can still land. */
  quietAt: number;
}

/** The volume is to be deleted. No save follows this state. */
export interface Discarding extends Common {
  phase: 'discarding';
  handle: string;
  why: string;
  quietAt: number;
}

/** A claim's ledger state. An entry without one, such as a PV's, only holds a lease or a backoff. */
export type ProvisionState = Holding | Creating | Saving | Discarding;
