import { claims } from '../../../lib/kube/resources.ts';
import { shell } from '../../shell.ts';
import type { Subject } from './checks/check.ts';
import type { PvSummary, VolumeSpec } from './inventory.ts';
import type { CheckName } from './report.ts';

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

export type Remedy = RemoveClaim | DeleteVolume | Retain | ChangeType;

/** A VolumeAttributesClass's parameters for a volume of that shape. */
export const parametersFor = ({ type, iops, throughput }: Required<VolumeSpec>): Record<string, string> => ({
  type,
  iops: String(iops),
  throughput: String(throughput),
});

/** Writes the commands that findings offer. They name the audited cluster, whatever the current context is by then. */
export class FixCommands {
  readonly #clusterFlags: string[];
  readonly #checkFlags: string[];

  constructor(clusterFlags: string[], checkFlags: string[] = []) {
    this.#checkFlags = checkFlags;
    this.#clusterFlags = clusterFlags;
  }

  kubectl(...words: string[]): string {
    return shell('kubectl', ...words, ...this.#clusterFlags);
  }

  stowage(...words: string[]): string {
    return shell('stowage', ...words, ...this.#clusterFlags);
  }

  describe(kind: string, { namespace, name }: Pick<ObjectRef, 'namespace' | 'name'>): string {
    return this.kubectl('describe', kind, name, ...(namespace ? ['-n', namespace] : []));
  }

  /** The object is named by its UID, so the command cannot reach a later one of the same name. */
  fix(check: CheckName, { identity, kind, namespace }: Subject): string {
    // Only EC2 knows whether a volume has since been made faster than the fix would leave it.
    const flags = this.#checkFlags.filter((flag) => flag !== '--no-aws' || check !== 'cheaper-type');
    return this.stowage('fix', `${check}/${identity}`, ...(kind === claims.kind ? ['-n', namespace] : []), ...flags);
  }
}

export const ec2Command = (region: string, ...words: string[]): string =>
  shell('aws', 'ec2', ...words, '--region', region);
