import type { ProvisionState } from '../../../functions/pv-save/api.ts';
import type { QuotaCount } from '../../../functions/quota/api.ts';
import type { Parameters } from '../../../lib/backends/backend.ts';
import { AUTO_MODE_EBS } from '../../../lib/backends/ebs/zones.ts';
import { EBS_DRIVER, RETIRED_EBS } from '../../../lib/config/driver.ts';
import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import type { NodeInfo, VolumeAffinity } from '../../../lib/kube/placement.ts';
import type { Listing } from '../../../lib/ledger/entries.ts';
import type { FixMarks } from '../fix/marks.ts';
import type { Ignored } from './marks.ts';
import type { UnscheduledPod } from './read/summarize-users.ts';
import type { ContentSummary, EbsSnapshots, SnapshotSummary } from './snapshots.ts';

/** A time in milliseconds, or undefined if the cluster did not record it. */
export type Time = number | undefined;

export const GIB = 2 ** 30;

export const latest = (times: Time[]): Time =>
  times.reduce((last, time) => (time === undefined || (last ?? 0) > time ? last : time), undefined);

export type Labels = Record<string, string>;

/** The keys that `--by` and `-l` name. No other label is kept, since a large cluster's would not fit in memory. */
export type LabelKeys = readonly string[];

/** Undefined if the object has none of them. */
export function pickLabels(all: Labels, keys: LabelKeys): Labels | undefined {
  const own = keys.filter((key) => Object.hasOwn(all, key));
  return own.length > 0 ? Object.fromEntries(own.map((key) => [key, all[key] ?? ''])) : undefined;
}

/** Merges sets of labels. Where two have a key, the earlier one wins. */
export function firstLabels(...all: (Labels | undefined)[]): Labels | undefined {
  const given = all.filter(Boolean);
  return given.length > 1 ? Object.assign({}, ...given.toReversed()) : given[0];
}

/** What the audit keeps of every object. */
export interface Summary {
  namespace: string;
  name: string;
  uid: string;
  createdAt: number;
  /** Set while it is Terminating. */
  deletion?: { since: number; finalizers: string[] };
  /** Those of its labels that `--by` and `-l` name. */
  labels?: Labels;
  /** The annotation or label that says that it is meant to be kept. */
  keptBy?: string;
  /** The checks that its own `stowage.dev/audit-ignore` names. `runChecks` applies it. */
  ignored?: Ignored;
  /** Its `stowage.dev/keep-deleted`. */
  keepDeleted?: string;
}

export interface ClaimSummary extends Summary {
  phase: string;
  storageClass: string;
  volumeName?: string;
  bytes?: number;
  /** The VolumeAttributesClass that its status reports. */
  attributesClass?: string;
  /** The type and IOPS that the EBS driver's older annotations ask for. */
  annotated?: Parameters;
  owner?: Owner;
  /** The path of the claim that it is to be a clone of. */
  source?: string;
  /** Since when no pod has used it, by the condition `Unused` that newer releases of Kubernetes set. */
  unusedSince?: Time;
  selectedNode?: string;
  /** An expansion or a change of class that has not finished. `onNode`: only the file system is left to grow. */
  change?: { what: string; since: Time; cause?: string; onNode: boolean; attributesClass?: string };
}

export interface PvSummary extends Summary {
  /** `Held` if it is Bound only to a placeholder. */
  phase: string;
  phaseSince: Time;
  message?: string;
  storageClass: string;
  attributesClass?: string;
  bytes: number;
  /** In-tree EBS counts as the EBS CSI driver's. Empty for any other PV that is not CSI. */
  driver: string;
  handle?: string;
  /** Equal for two PVs if and only if they are known to be one volume. */
  volumeKey: string;
  /** The keys of the other volumes whose deletion would destroy its data. */
  inside?: string[];
  /** DeleteVolume would destroy something, given its handle. */
  deletable: boolean;
  inTree: boolean;
  provisioned: boolean;
  /** A node's directory or an NFS export, which costs the same without the PV. */
  free: boolean;
  deletesVolume: boolean;
  /** Set if Stowage holds it, in the trash or for another reason. */
  hold?: { reason: string; expires?: string; claimUid?: string };
  fixed?: FixMarks;
  /** What a node mounts for it, if its driver goes by more than the handle. */
  mounts?: string;
  region?: string;
  /** Absent if every node can reach its volume. */
  reach?: VolumeAffinity;
  /** For a held PV, the claim that it had before its placeholder. */
  claim?: { namespace: string; name: string; uid?: string };
}

/** An object's controller or, without one, its first owner. */
export interface Owner {
  kind: string;
  name: string;
  uid: string;
}

/** In a `Reference`: any namespace, or any part of a name. */
export const ANY = '*';

/**
 * How an object points to a claim.
 * - `name`: a field says that this is a claim's name.
 * - `pattern`: such a field holds a template.
 * - `derived`: the object asks for storage, and `name` is its own, which its claims' names would contain.
 * - `mention`: some other field holds the name, perhaps by coincidence.
 * - `volume`: `name` is a PV's name or its EBS volume's id, and `namespace` is empty.
 */
export interface Reference {
  namespace: string;
  name: string;
  how: 'name' | 'pattern' | 'derived' | 'mention' | 'volume';
}

export interface Activity {
  /** `running`: it has pods, or wants some now. `standing`: it says nothing of running, as a template does. */
  state: 'running' | 'scheduled' | 'standing' | 'suspended' | 'stopped' | 'scaled to zero' | 'finished';
  /** It has not run since then. */
  lastRan?: Time;
}

/** An object that may use a claim, or own something that does. */
export interface User extends Summary, Activity {
  kind: string;
  owner?: Owner;
  references?: Reference[];
}

/** A kind, or a whole API, in which a claim's user may have been missed. */
export interface UnreadKind {
  name: string;
  cause: string;
  forbidden?: boolean;
}

/** A pod, or a workload with a pod template. */
export interface UserSummary extends User {
  claims: string[];
  /** EBS volumes that it mounts without a claim. */
  handles: string[];
  /** A pod that has a node and has not finished. */
  active: boolean;
  ordinals?: { claimTemplates: string[]; start: number; replicas: number };
}

export interface ClassSummary extends Summary {
  driver: string;
  parameters: Parameters;
  waitsForPod: boolean;
}

export interface AttachmentSummary extends Summary {
  pv: string;
  node: string;
  attached: boolean;
  error?: string;
}

/** What an EBS volume's price depends on. */
export interface VolumeSpec {
  type: string;
  sizeGiB: number;
  iops?: number;
  throughput?: number;
}

/** What the tags of an EBS volume or snapshot say. The first three are empty if they do not say. */
export interface Tagged {
  /** The name that it was provisioned under. A node's own disk has none. */
  name: string;
  claimNamespace: string;
  claimName: string;
  clusterIds: string[];
  /** Stowage's own tag: the UID of kube-system in the cluster that it was made for. */
  clusterUid?: string;
  labels?: Labels;
  ignored?: Ignored;
}

export interface EbsVolume extends VolumeSpec, Tagged {
  id: string;
  state: string;
  createdAt: Time;
  instances: string[];
  multiAttach: boolean;
  /** The AWS service that EC2 names as its operator. */
  managedBy?: string;
}

/** One reading of each source. Namespaced objects are by `namespace/name`, others by name. */
export interface Sources {
  ebs: { region: string; volumes: ReadonlyMap<string, EbsVolume> };
  /** Without `listing` there is no ledger or, if `unknown`, it could not be told whether there is one. */
  ledger: { listing?: Listing<ProvisionState>; unknown?: boolean };
  claims: ReadonlyMap<string, ClaimSummary>;
  pvs: ReadonlyMap<string, PvSummary>;
  pods: readonly UserSummary[];
  workloads: readonly UserSummary[];
  /** Custom resources that refer to a claim on which no pod runs, or to a PV that has no claim. */
  customUsers: { users: readonly User[]; unread: readonly UnreadKind[] };
  classes: ReadonlyMap<string, ClassSummary>;
  attributesClasses: ReadonlyMap<string, ClassSummary>;
  attachments: readonly AttachmentSummary[];
  /** The newest Warning Event's message, by its object's UID. */
  warnings: ReadonlyMap<string, string>;
  namespaces: ReadonlyMap<string, Summary>;
  quotas: QuotaCount[];
  ebsSnapshots: EbsSnapshots;
  snapshots: ReadonlyMap<string, SnapshotSummary>;
  snapshotContents: ReadonlyMap<string, ContentSummary>;
  unscheduledPods: readonly UnscheduledPod[];
  /** Empty without `unscheduledPods`. */
  nodes: readonly NodeInfo[];
}

/** The sources that could be read, and for the others, why not. */
export interface Inventory extends Partial<Sources> {
  /** Set if claims, pods and workloads were read in this namespace alone. */
  onlyNamespace?: string;
  unread: Partial<Record<keyof Sources, string>>;
}

export const pathOf = ({ namespace, name }: { namespace: string; name: string }): string =>
  namespace ? `${namespace}/${name}` : name;

const EBS_DRIVERS = [EBS_DRIVER, RETIRED_EBS, AUTO_MODE_EBS];

export const isEbs = ({ driver }: { driver: string }): boolean => EBS_DRIVERS.includes(driver);

export const isPlaceholder = ({ namespace }: ClaimSummary): boolean => namespace === TRASH_NAMESPACE;

/** Whether Stowage made the volume for this cluster. Undefined if its tags do not say, or kube-system was not read. */
export function isMadeHere({ namespaces }: Inventory, { clusterUid }: Tagged): boolean | undefined {
  const own = namespaces?.get('kube-system')?.uid;
  return own && clusterUid ? own === clusterUid : undefined;
}

export const pvOf = ({ pvs }: Inventory, claim: ClaimSummary): PvSummary | undefined =>
  pvs?.get(claim.volumeName ?? '');

/** A later claim of the same name is not the PV's. */
export function claimOf({ claims }: Inventory, pv: PvSummary): ClaimSummary | undefined {
  const claim = pv.claim && claims?.get(pathOf(pv.claim));
  return claim?.uid === pv.claim?.uid ? claim : undefined;
}

export const ebsVolumeOf = ({ ebs }: Inventory, pv: PvSummary): EbsVolume | undefined =>
  isEbs(pv) ? ebs?.volumes.get(pv.handle ?? '') : undefined;

/** The names by which another object may refer to a PV: its own, and its EBS volume's id. */
export function namesOf({ pvs }: Inventory, name: string): string[] {
  const pv = pvs?.get(name);
  return pv?.handle && isEbs(pv) ? [name, pv.handle] : [name];
}

/** By each claim's path, those of `users` that name it. */
export function usersByClaim(users: readonly UserSummary[]): Map<string, UserSummary[]> {
  const pairs = users.flatMap((user) => user.claims.map((name) => ({ path: pathOf({ ...user, name }), user })));
  return new Map([...Map.groupBy(pairs, ({ path }) => path)].map(([path, own]) => [path, own.map(({ user }) => user)]));
}
