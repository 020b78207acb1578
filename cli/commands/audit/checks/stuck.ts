import { count } from '../../../../lib/commands/format.ts';
import { attributesClasses, volumeAttachments } from '../../../../lib/kube/resources.ts';
import { listNames } from '../../../../lib/list-names.ts';
import {
  type AttachmentSummary,
  type ClaimSummary,
  type Inventory,
  isPlaceholder,
  type PvSummary,
  pathOf,
  pvOf,
  type Summary,
  type Time,
  type UserSummary,
  usersByClaim,
} from '../inventory.ts';
import { about, aboutClaim, aboutPv, defineCheck, type Subject, type UnconfirmedFinding } from './check.ts';

/** A state that an object should leave by itself, such as Pending or Terminating. */
interface Wait {
  state: string;
  since: Time;
  cause: string;
}

/** `holder` is what holds the object besides its finalizers. */
function terminatingWait({ deletion }: Summary, holder?: string): Wait | undefined {
  if (!deletion) return undefined;
  const finalizers = `${count(deletion.finalizers.length, 'finalizer')}: ${listNames(deletion.finalizers)}`;
  const cause = `It is held by ${holder ? `${holder} and by ` : ''}${finalizers}`;
  return { state: 'Terminating', since: deletion.since, cause };
}

function pendingWait(inventory: Inventory, claim: ClaimSummary, pods: UserSummary[]): Wait | undefined {
  // Only its class tells whether it is meant to wait for a pod.
  if (!inventory.classes && !claim.volumeName) return undefined;
  const storageClass = inventory.classes?.get(claim.storageClass);
  const awaitsPod = storageClass?.waitsForPod && !claim.volumeName;
  if (awaitsPod && !claim.selectedNode) return undefined;
  const firstPod = pods.reduce((first, { createdAt }) => Math.min(first, createdAt), Infinity);
  const since = awaitsPod && pods.length > 0 ? Math.max(claim.createdAt, firstPod) : claim.createdAt;
  const explain = (): string => {
    if (claim.volumeName) return `It cannot bind to the PV ${claim.volumeName}`;
    if (!claim.storageClass) return 'It has no StorageClass, and no PV matches it';
    if (!storageClass) return `There is no StorageClass ${claim.storageClass}`;
    return `${storageClass.driver} has made no volume for it`;
  };
  return { state: 'Pending', since, cause: explain() };
}

function claimWait(inventory: Inventory, claim: ClaimSummary, pods: UserSummary[]): Wait | undefined {
  if (isPlaceholder(claim)) return undefined;
  const { deletion, change, phase } = claim;
  const holders = pods.filter(({ active }) => active).map(({ name }) => name);
  const users = holders.length > 0 ? `${count(holders.length, 'pod')} (${listNames(holders)})` : undefined;
  if (deletion) return terminatingWait(claim, users);
  if (phase === 'Lost')
    return { state: 'Lost', since: claim.createdAt, cause: `It no longer has its PV ${claim.volumeName}` };
  if (phase === 'Pending') return pendingWait(inventory, claim, pods);
  // A file system grows when it is next mounted.
  if (!change || (change.onNode && holders.length === 0)) return undefined;
  const cause = change.cause ?? `${pvOf(inventory, claim)?.driver || 'Its driver'} has not answered`;
  return { state: `Waiting for ${change.what}`, since: change.since, cause };
}

function pvWait(pv: PvSummary): Wait | undefined {
  if (pv.phase === 'Held') return terminatingWait(pv, "Stowage's placeholder");
  return terminatingWait(pv, pv.phase === 'Bound' && pv.claim ? `the claim ${pathOf(pv.claim)}` : undefined);
}

function attachmentWait({ deletion, attached, createdAt, pv, node, error }: AttachmentSummary): Wait | undefined {
  const cause = error ?? 'The attacher has not answered';
  if (deletion) return { state: `Detaching ${pv} from ${node}`, since: deletion.since, cause };
  return attached ? undefined : { state: `Attaching ${pv} to ${node}`, since: createdAt, cause };
}

export const stuck = defineCheck(
  'stuck',
  { needs: ['claims', 'pods'], uses: ['warnings'] },
  (inventory, { now, stuckAfter, fixes, skip }) => {
    for (const source of ['pvs', 'attachments'] as const)
      if (inventory.unread[source]) skip(`in part: ${inventory.unread[source]}`);
    if (inventory.unread.classes && inventory.claims.values().some(({ phase }) => phase === 'Pending'))
      skip(`in part, for Pending claims: ${inventory.unread.classes}`);
    const podsOf = usersByClaim(inventory.pods);
    const found: UnconfirmedFinding[] = [];
    const note = (object: Summary, wait: Wait | undefined, subjectOf: () => Subject): void => {
      if (wait?.since === undefined || now - wait.since < stuckAfter) return;
      const subject = subjectOf();
      const warning = inventory.warnings?.get(object.uid);
      found.push({
        ...subject,
        severity: wait.state === 'Lost' ? 'critical' : 'warning',
        message: `${wait.state}. ${wait.cause}${warning ? `. Last warning: ${warning}` : ''}`,
        since: wait.since,
        // Removing a finalizer is how data is lost, so the fix only shows more.
        fix: fixes.describe(subject.kind.toLowerCase(), object),
      });
    };

    for (const [path, claim] of inventory.claims) {
      note(claim, claimWait(inventory, claim, podsOf.get(path) ?? []), () => aboutClaim(inventory, claim));
    }
    for (const pv of inventory.pvs?.values() ?? []) note(pv, pvWait(pv), () => aboutPv(inventory, pv));
    for (const attachment of inventory.attachments ?? []) {
      const namespace = inventory.pvs?.get(attachment.pv)?.claim?.namespace ?? '';
      note(attachment, attachmentWait(attachment), () => about(volumeAttachments.kind, { ...attachment, namespace }));
    }
    for (const each of inventory.attributesClasses?.values() ?? [])
      note(each, terminatingWait(each), () => about(attributesClasses.kind, each));
    return found;
  },
);
