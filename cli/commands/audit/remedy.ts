import type { PvSummary, VolumeSpec } from './inventory.ts';

/** Identifies an object by its UID too, so that a fix never reaches a later object of the same name. */
export interface ObjectRef {
  namespace: string;
  name: string;
  uid: string;
}

export const known = ({ namespace, name, uid }: ObjectRef): ObjectRef => ({ namespace, name, uid });

/** The claim goes, and its data stays for a time. */
export interface RemoveClaim {
  action: 'remove-claim';
  claim: ObjectRef;
  pv: string;
  /** Otherwise its PV is retained. */
  toTrash: boolean;
}

/** A PV, with the `claimRef` that it was seen to have. */
export interface DeletedPv extends ObjectRef {
  claim?: PvSummary['claim'];
}

/** An EBS volume goes, with its PV if it has one, once a snapshot of it is complete. */
export interface DeleteVolume {
  action: 'delete-volume';
  volumeId: string;
  pv?: DeletedPv;
  /** Set if an interrupted run has deleted the volume, and only the PV is left. */
  lastSnapshot?: string;
}

/** A PV's reclaim policy becomes Retain. */
export interface Retain {
  action: 'retain';
  pv: ObjectRef;
}

/** An EBS volume gets another type, through its claim or, without `attributesClass`, through EC2. */
export interface ChangeType {
  action: 'change-type';
  claim: ObjectRef;
  volumeId: string;
  to: Required<VolumeSpec>;
  attributesClass?: { name: string; driver: string; exists: boolean; replaces?: string };
}

/** A change that `stowage fix` makes. */
export type Remedy = RemoveClaim | DeleteVolume | Retain | ChangeType;

/** A VolumeAttributesClass's parameters for a volume of that shape. */
export const parametersFor = ({ type, iops, throughput }: Required<VolumeSpec>): Record<string, string> => ({
  type,
  iops: String(iops),
  throughput: String(throughput),
});
