import { PROVISIONED_BY } from '../../../lib/backends/ownership.ts';
import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { count, NOT_CONFIRMED, type Report, refuseFirst, type SelectionOptions } from '../../../lib/commands/format.ts';
import type { CommandScope } from '../../../lib/commands/hooks.ts';
import { errorMessage, InputError } from '../../../lib/errors.ts';
import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import type { Claim, PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, namespaces, persistentVolumes } from '../../../lib/kube/resources.ts';
import { parseSelector } from '../../../lib/kube/selector-text.ts';
import { selects } from '../../../lib/kube/selectors.ts';
import { boundUid } from '../../../lib/ledger/binding.ts';
import { checkRestore, wasRestored } from '../../../lib/ledger/mark.ts';
import { poll } from '../../../lib/until.ts';
import { VOLUME_FINALIZER } from '../../../lib/volumes/identity.ts';
import { type DraftVolume, PROVISION_ENTRIES } from '../provision/state.ts';
import { findPv } from '../records/observe.ts';
import { recordOf } from '../records/record.ts';
import { type StoredRecord, VolumeRecords } from '../records/store.ts';
import { CHOICES, claimNameOf, describeVanished, listVanished, vanishedTable } from './vanished.ts';

type Options = SelectionOptions & { claim?: string };
type ClaimRef = NonNullable<StoredRecord['claim']>;

/** What one action does to one volume. */
interface Outcome {
  line: string;
  done: boolean;
  failed?: boolean;
}

const DELETION_TIMEOUT = MINUTE;

const nameOf = (record: StoredRecord): string =>
  `the volume ${record.handle}${record.claim ? ` of the claim ${claimNameOf(record)}` : ''}`;

/** Throws if anything in the cluster or the ledger is about to use the volume. Returns the claim of the recorded name. */
async function checkUnused(scope: CommandScope, record: StoredRecord): Promise<Claim | undefined> {
  // Another cluster's PVs say nothing about the volume, and a halted Stowage would not delete it.
  if ((await boundUid(scope.table, scope.cluster)) !== scope.clusterUid) {
    throw new InputError(`cluster "${scope.cluster}" is halted. See stowage status`);
  }
  const { claim: { namespace, name = '', uid } = {}, handle } = record;
  const claim = await scope.kube.get(claims, { namespace, name });
  const entry = uid ? await scope.entries.get(PROVISION_ENTRIES, uid) : undefined;
  const provisioning = entry?.state !== undefined && entry.state.phase !== 'holding';
  if (provisioning || (claim && claim.metadata.uid === uid && !claim.spec.volumeName)) {
    throw new InputError(
      `the claim ${claimNameOf(record)} is being provisioned again, and the driver may answer with ${handle}. Wait for that`,
    );
  }
  const pv = await findPv(scope, record);
  if (pv) throw new InputError(`the PV ${(pv === 'being-rewritten' ? record.pv : pv).metadata.name} names ${handle}`);
  return claim;
}

/** The recorded PV, under another name if a PV for another volume has taken its own. */
async function draftOf({ kube }: CommandScope, { id, pv }: StoredRecord): Promise<DraftVolume> {
  const { name, labels, annotations } = pv.metadata;
  const taken = await kube.get(persistentVolumes, { name });
  return {
    metadata: { name: taken ? `${name.slice(0, 240)}-${id.slice(0, 8)}` : name, labels, annotations },
    spec: pv.spec,
  };
}

async function createPv(scope: CommandScope, record: StoredRecord, draft: DraftVolume): Promise<PersistentVolume> {
  const pv = await scope.kube.create(persistentVolumes, draft);
  await new VolumeRecords(scope).replace(record, recordOf(pv, scope.clusterUid, record));
  return pv;
}

function parseClaim(text: string, defaultNamespace: string): ClaimRef {
  const [, namespace = defaultNamespace, name] = /^(?:([a-z0-9-]+)\/)?([a-z0-9.-]+)$/.exec(text) ?? [];
  if (!name) throw new InputError(`--claim takes NAME or NAMESPACE/NAME, not "${text}"`);
  if (namespace === TRASH_NAMESPACE) throw new InputError(`the namespace ${TRASH_NAMESPACE} is for placeholders only`);
  return { namespace, name };
}

/** The PV is reserved, so no other tenant can bind it. It has Retain, since the record's policy may be out of date. */
async function restore(scope: CommandScope, record: StoredRecord, options: Options): Promise<Outcome> {
  const { namespace, name } = (options.claim ? parseClaim(options.claim, scope.namespace) : record.claim) ?? {};
  if (!name) throw new InputError(`${record.handle} has no claim on record. Name one with --claim NAMESPACE/NAME`);
  if (!(await scope.kube.get(namespaces, { name: namespace ?? '' })))
    throw new InputError(
      `the namespace ${namespace} does not exist. Make it, or name a claim with --claim NAMESPACE/NAME`,
    );
  await checkUnused(scope, record);
  const [{ metadata, spec }, claim] = await Promise.all([
    draftOf(scope, record),
    scope.kube.get(claims, { namespace, name }),
  ]);
  const boundTo = claim?.spec.volumeName;
  if (boundTo && boundTo !== metadata.name) {
    throw new InputError(
      `the claim ${namespace}/${name} has another volume. Name a new one with --claim NAMESPACE/NAME`,
    );
  }
  // Kubernetes gives a Lost claim its PV back only if that has the claim's UID.
  const claimRef = { namespace, name, uid: boundTo ? claim?.metadata.uid : undefined };
  await createPv(scope, record, { metadata, spec: { ...spec, claimRef, persistentVolumeReclaimPolicy: 'Retain' } });
  const next = boundTo
    ? ''
    : ` Make that claim${claim ? ' again' : ''} with volumeName: ${metadata.name} and the class "${spec.storageClassName ?? ''}".`;
  return {
    done: true,
    line: `The volume ${record.handle} has the PV ${metadata.name}, under Retain, for the claim ${namespace}/${name}.${next}`,
  };
}

/**
 * Throws if the record is from a restored ledger, since a user may have chosen to keep the volume after the backup was
 * taken.
 */
async function checkCurrent(scope: CommandScope, { handle, vanishedAt = 0, unwitnessed }: StoredRecord): Promise<void> {
  const restore = await checkRestore(scope);
  if (!wasRestored('ledger', restore) || (vanishedAt >= restore.noticedAt && !unwitnessed)) return;
  throw new InputError(
    `the record of ${handle} may be from before a restore of the ledger, and a user may have kept the volume since. ` +
      'To delete it anyway: stowage vanished restore, bind a claim to the PV, set its policy to Delete, and delete the claim',
  );
}

/**
 * Writes a PV whose claim is gone, under Delete. Whoever serves the driver then deletes the volume as it does any other,
 * with its own rights and after its own checks.
 */
async function remove(scope: CommandScope, record: StoredRecord, { yes }: Options): Promise<Outcome> {
  const { kube, clock } = scope;
  const claim = await checkUnused(scope, record);
  const { metadata, spec } = await draftOf(scope, record);
  if (claim?.spec.volumeName === metadata.name) {
    throw new InputError(
      `the claim ${claimNameOf(record)} still names its PV. Restore the PV, or delete the claim first`,
    );
  }
  await checkCurrent(scope, record);
  if (!yes) {
    const caution =
      record.clusterUid === scope.clusterUid
        ? ''
        : ' Its PV was in the cluster that this one replaced, which may still use it.';
    return { done: false, line: `This would delete ${nameOf(record)}, for good.${caution}` };
  }
  const claimRef = { namespace: 'default', name: metadata.name, ...record.claim, uid: scope.newId() };
  const annotations = { [PROVISIONED_BY]: record.driver, ...metadata.annotations };
  const pv = await createPv(scope, record, {
    metadata: { ...metadata, annotations, finalizers: [VOLUME_FINALIZER] },
    spec: { ...spec, claimRef, persistentVolumeReclaimPolicy: 'Delete' },
  });
  const hasGone = async (): Promise<boolean> => !(await kube.get(persistentVolumes, pv.metadata));
  if (!(await poll(clock, DELETION_TIMEOUT, hasGone, SECOND / 4)))
    throw new InputError(`its deletion goes on. See stowage explain pv/${metadata.name}`);
  return { done: true, line: `Deleted ${nameOf(record)}.` };
}

async function forget(scope: CommandScope, record: StoredRecord, { yes }: Options): Promise<Outcome> {
  if (!yes) return { done: false, line: `This would forget ${nameOf(record)}. If it exists, it stays.` };
  if (!(await new VolumeRecords(scope).remove(record))) throw new InputError('its record has just changed. Try again');
  return { done: true, line: `Forgot ${nameOf(record)}. If it exists, it stays.` };
}

const ACTIONS = new Map([
  ['restore', restore],
  ['delete', remove],
  ['forget', forget],
]);

function pick(records: StoredRecord[], word: string): StoredRecord {
  const found = records.filter(({ driver, handle, pv }) =>
    [handle, `${driver}/${handle}`, pv.metadata.name].includes(word),
  );
  if (!found[0]) throw new InputError(`no volume without a PV is known as ${word}. See stowage vanished list -A`);
  if (found.length === 1) return found[0];
  const choices = found.map(({ driver, handle }) => `${driver}/${handle}`);
  throw new InputError(`${word} is ambiguous. Choose ${choices.join(' or ')}`);
}

function checkArguments(action: string, word: string | undefined, options: Options): void {
  const { all, claim, selector, namespace, allNamespaces } = options;
  const many = all || selector !== undefined;
  refuseFirst([
    [namespace && allNamespaces, 'give -n or -A, not both'],
    [action === 'list' && word, 'list takes no name. Narrow it with -n or -l'],
    [action === 'delete' && many, 'delete takes one volume at a time'],
    [word && many, 'give a name, or --all or -l, not both'],
    [
      action !== 'list' && !word && !many,
      `name the volume or the PV to ${action}${action === 'delete' ? '' : ', or give --all or -l'}`,
    ],
    [claim !== undefined && (many || action !== 'restore'), '--claim is for restoring one volume'],
  ]);
}

function listing(scope: CommandScope, records: StoredRecord[], elsewhere: number, { selector }: Options): Report {
  const none = `No ${selector === undefined ? '' : 'such '}PV has vanished${elsewhere > 0 ? ` in ${scope.namespace}` : ''}.`;
  return {
    data: { vanished: records.map(describeVanished), elsewhere, skipped: scope.skipped.notes },
    lines: [
      ...(records.length > 0 ? [...vanishedTable(records, scope.clock.now()), '', CHOICES] : [none]),
      ...(elsewhere > 0 ? [`Add -A for ${count(elsewhere, 'volume')} outside the namespace ${scope.namespace}.`] : []),
      ...scope.skipped.lines,
    ],
  };
}

export async function runVanished(scope: CommandScope, args: string[], options: Options): Promise<Report> {
  const [action = '', word] = args;
  checkArguments(action, word, options);
  const requirements = parseSelector(options.selector);
  // A handle or a PV's name is the same in every namespace, so only `-n` narrows the choice for it.
  const matching = word
    ? [pick(await listVanished(scope, options.namespace), word)]
    : (await listVanished(scope)).filter(({ pv }) => selects(requirements, pv.metadata.labels));
  const records = matching.filter(({ claim }) => word || options.allNamespaces || claim?.namespace === scope.namespace);
  const act = ACTIONS.get(action);
  if (!act || records.length === 0) return listing(scope, records, matching.length - records.length, options);
  const outcomes: (Outcome & { record: StoredRecord })[] = [];
  for (const record of records) {
    const outcome = await act(scope, record, options).catch((error: unknown): Outcome => {
      if (word) throw error;
      return { done: false, failed: true, line: `${record.handle}: ${errorMessage(error)}` };
    });
    outcomes.push({ ...outcome, record });
  }
  const vanished = outcomes.map(({ record, done, line }) => ({ ...describeVanished(record), done, message: line }));
  const dryRun = action !== 'restore' && !options.yes;
  return {
    data: { vanished },
    lines: [...outcomes.map(({ line }) => line), ...(dryRun ? [NOT_CONFIRMED] : [])],
    failed: outcomes.some(({ failed }) => failed),
  };
}
