import { ANY, type Reference, type User } from '../inventory.ts';
import { activityOf, type Runnable } from './activity.ts';
import { EBS_ID, findReferences, PROVISIONED_NAME } from './references.ts';
import { summarizeUser } from './summarize-users.ts';

/** What the custom resources are searched for. An object that refers to none of it is dropped with its page. */
export interface SearchTargets {
  /** The names of the claims that no pod runs on, and of deleted claims that have left a PV behind. */
  names: ReadonlySet<string>;
  /** The names and EBS ids of their PVs, and of the other PVs that have no claim. */
  volumes: ReadonlySet<string>;
  /** The UIDs of their owners, and of the owners of finished pods and of workloads. */
  owners: ReadonlySet<string>;
}

/** Kinds that report on claims. Such an object uses a claim only if its spec mounts it. */
const REPORT = /(Report|Event|Result|Finding|Recommendation)$/;
/**
 * Kinds that copy claims. The status lists what was copied, and is ignored. The spec may name the claim that holds the
 * copy.
 */
const COPY = /(Backup|Snapshot)$/;

/** A storage system names its own records of a volume after the PV, as Longhorn does a Volume and its Replicas. */
function isRecordOfVolume(kind: string, name: string, { names, volumes }: SearchTargets): boolean {
  if (names.has(name) || EBS_ID.test(name)) return false;
  if (volumes.has(name) && kind.endsWith('Volume')) return true;
  return [...name.matchAll(/[-.]|$/g)].some(({ index }) => {
    const stem = name.slice(0, index);
    return volumes.has(stem) && PROVISIONED_NAME.test(stem);
  });
}

function referencesOf(kind: string, object: Runnable, sought: SearchTargets): Reference[] {
  const { metadata, spec } = object;
  const isClaim = (name: string): boolean => sought.names.has(name);
  // The volume that a snapshot names is its source.
  const wanted = { isClaim, isVolume: (name: string) => sought.volumes.has(name) && !kind.endsWith('Snapshot') };
  if (isRecordOfVolume(kind, metadata.name ?? '', sought)) return [];
  if (COPY.test(kind)) return findReferences({ metadata, spec }, wanted);
  if (REPORT.test(kind))
    return /claim_?name|existingClaim|pvc_?name/i.test(JSON.stringify(spec ?? {}))
      ? findReferences({ metadata, spec }, { isClaim }, true)
      : [];
  if (kind !== 'ConfigMap') return findReferences({ ...object }, wanted);
  // A ConfigMap may hold any text, such as a dashboard or a chart's templates.
  const found = findReferences({ ...object, binaryData: undefined }, wanted, true);
  return found.filter(({ name }) => name !== ANY);
}

/** Undefined for an object that has nothing to do with a claim or a volume that is sought. */
export function summarizeCustom(kind: string, object: Runnable, sought: SearchTargets): User | undefined {
  const references = referencesOf(kind, object, sought);
  if (references.length === 0 && !sought.owners.has(object.metadata.uid)) return undefined;
  return { ...summarizeUser(kind, object, activityOf(object)), references };
}
