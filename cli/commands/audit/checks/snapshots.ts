import { DAY } from '../../../../lib/clock.ts';
import { given } from '../../../../lib/commands/format.ts';
import { snapshotContents, snapshots } from '../../../../lib/kube/resources.ts';
import { listNames } from '../../../../lib/list-names.ts';
import { firstLabels, type Inventory, pathOf, type Sources } from '../inventory.ts';
import { describeBytes } from '../output/spend-text.ts';
import { isOursAlone } from '../ownership.ts';
import { ec2Command } from '../remedy.ts';
import {
  type ContentSummary,
  contentKey,
  costOfContent,
  costOfEbsSnapshot,
  type EbsSnapshot,
  ebsSnapshotKey,
  ebsSnapshotOf,
  type SnapshotCost,
  type SnapshotSummary,
  snapshotOf,
} from '../snapshots.ts';
import { about, aboutClaim, type Context, defineCheck, type Subject, type UnconfirmedFinding } from './check.ts';
import { trustedIds } from './ebs.ts';

// A snapshot may be the last copy of its data, so every fix here only shows more.

type WithEc2 = Inventory & Pick<Sources, 'ebs' | 'ebsSnapshots' | 'snapshotContents' | 'pvs'>;

const LAST_SNAPSHOT_KEPT = 30 * DAY;
const MAY_BE_LAST = 'It may be the last copy of its data';
/** The first snapshot of a large volume takes hours. */
const LONGEST_UPLOAD = DAY;

export function aboutEbsSnapshot({ id, claimNamespace, labels }: EbsSnapshot): Subject {
  return {
    kind: 'EBSSnapshot',
    namespace: claimNamespace,
    name: id,
    identity: id,
    labels,
    volumeKey: ebsSnapshotKey(id),
  };
}

export function aboutContent(inventory: Inventory, content: ContentSummary): Subject {
  return {
    ...about(snapshotContents.kind, content),
    namespace: content.snapshot.namespace,
    labels: firstLabels(content.labels, ebsSnapshotOf(inventory, content)?.labels),
    volumeKey: contentKey(content),
  };
}

/** It has its claim's class, and its claim's labels where it lacks its own. */
export function aboutSnapshot(inventory: Inventory, snapshot: SnapshotSummary, content?: ContentSummary): Subject {
  const claim = inventory.claims?.get(pathOf({ namespace: snapshot.namespace, name: snapshot.claim ?? '' }));
  const ofClaim = claim && aboutClaim(inventory, claim);
  const ofContent = content && aboutContent(inventory, content);
  return {
    ...about(snapshots.kind, snapshot),
    storageClass: ofClaim?.storageClass,
    labels: firstLabels(snapshot.labels, ofClaim?.labels, ofContent?.labels),
    volumeKey: ofContent?.volumeKey,
  };
}

function describeStored(stored: SnapshotCost | undefined): string | undefined {
  if (!stored?.bytes) return undefined;
  const size = describeBytes(stored.bytes);
  if (!stored.upperBound) return `It holds ${size}`;
  return `It holds at most its volume's ${size}${stored.cost === 'unpriced' ? '' : ', so its cost is an upper bound'}`;
}

const describeInEc2 = ({ ebs }: WithEc2, { id }: EbsSnapshot): string =>
  ec2Command(ebs.region, 'describe-snapshots', '--snapshot-ids', id);

/** This cluster's EBS snapshots that no VolumeSnapshotContent, AMI or backup tool has. */
function unnamed(inventory: WithEc2, context: Context): EbsSnapshot[] {
  const named = new Set(inventory.snapshotContents.values().map(({ handle }) => handle));
  const trusted = trustedIds(inventory, context);
  const loose = [...inventory.ebsSnapshots.byId.values()].filter(({ id, managed }) => !managed && !named.has(id));
  if (trusted.size === 0 && loose.some(({ clusterIds }) => clusterIds.length > 0))
    context.skip('in part: it cannot be told what this cluster is called in EBS tags. Give --cluster-id');
  return loose.filter((snapshot) => isOursAlone(inventory, snapshot, (id) => trusted.has(id)));
}

function describeOrigin({ volumeId, lastOf, claimNamespace, claimName }: EbsSnapshot): string {
  const claim = claimName ? `, made for the claim ${pathOf({ namespace: claimNamespace, name: claimName })},` : '';
  return lastOf
    ? `It is the last snapshot of the volume ${lastOf}${claim} which stowage fix deleted more than 30 days ago`
    : `Its volume ${volumeId}${claim} is gone, and no VolumeSnapshotContent names it`;
}

export const orphanedSnapshot = defineCheck(
  'orphaned-snapshot',
  { needs: ['ebs', 'ebsSnapshots', 'snapshotContents', 'pvs'] },
  (inventory, context) => {
    const { now, prices } = context;
    // A PV whose volume is missing is restored from its snapshot.
    const ofPvs = new Set(inventory.pvs.values().map(({ handle }) => handle));
    const hasNoVolume = ({ volumeId }: EbsSnapshot): boolean =>
      volumeId !== undefined && !inventory.ebs.volumes.has(volumeId) && !ofPvs.has(volumeId);
    const isKept = ({ lastOf, createdAt = now }: EbsSnapshot): boolean =>
      lastOf !== undefined && now - createdAt < LAST_SNAPSHOT_KEPT;
    const doubt = inventory.ebsSnapshots.imagesUnread && 'The AMIs could not be read, so one may use it';
    return unnamed(inventory, context)
      .filter((snapshot) => snapshot.state === 'completed' && hasNoVolume(snapshot) && !isKept(snapshot))
      .map((snapshot) => {
        const stored = costOfEbsSnapshot(prices, snapshot);
        return {
          ...aboutEbsSnapshot(snapshot),
          severity: 'info',
          message: given([describeOrigin(snapshot), describeStored(stored), MAY_BE_LAST, doubt]).join('. '),
          since: snapshot.createdAt,
          cost: stored?.cost,
          fix: describeInEc2(inventory, snapshot),
        };
      });
  },
);

function whyLeft({ snapshot, deletesSnapshot, deletion, error }: ContentSummary): string[] {
  const named = `VolumeSnapshot ${pathOf(snapshot)}`;
  if (!snapshot.uid) return [`It was made for a ${named}, and there is none`];
  const kept = deletesSnapshot
    ? 'It has not been deleted, though its policy is Delete'
    : 'Its deletion policy keeps it';
  const held = deletion && `It is Terminating, held by ${listNames(deletion.finalizers)}`;
  return given([`Its ${named} is gone`, held ?? kept, error && `Last error: ${error}`]);
}

export const orphanedSnapshotContent = defineCheck(
  'orphaned-snapshot-content',
  { needs: ['snapshots', 'snapshotContents'], uses: ['ebsSnapshots'] },
  (inventory, { now, stuckAfter, prices, fixes }) => {
    const all = [...inventory.snapshotContents.values()];
    // The VolumeSnapshots of another namespace were not read.
    const isWanted = (content: ContentSummary): boolean =>
      content.managed ||
      Boolean(content.keptBy) ||
      content.snapshot.namespace !== (inventory.onlyNamespace ?? content.snapshot.namespace) ||
      Boolean(snapshotOf(inventory, content));
    const stillUsed = new Set(all.filter(isWanted).map(contentKey));
    const isPassing = ({ deletion, snapshot, createdAt }: ContentSummary): boolean =>
      deletion ? now - deletion.since < stuckAfter : !snapshot.uid && now - createdAt < stuckAfter;
    return all
      .filter((content) => !isWanted(content) && !isPassing(content))
      .map((content) => {
        const isShared = stillUsed.has(contentKey(content));
        const stored = isShared ? undefined : costOfContent(inventory, prices, content);
        const data = isShared ? `Another content has its snapshot ${content.handle}` : describeStored(stored);
        return {
          ...aboutContent(inventory, content),
          severity: 'warning',
          message: given([...whyLeft(content), data, stored && MAY_BE_LAST]).join('. '),
          since: content.createdAt,
          cost: stored?.cost,
          fix: fixes.describe('volumesnapshotcontent', content),
        };
      });
  },
);

function whyNotReady(inventory: Inventory, snapshot: SnapshotSummary, content?: ContentSummary): string {
  const inEc2 = content && ebsSnapshotOf(inventory, content);
  const error = snapshot.error ?? content?.error;
  if (error) return `Last error: ${error}`;
  if (inEc2)
    return `EC2 has its snapshot ${inEc2.id} in the state ${inEc2.state}${inEc2.error ? `: ${inEc2.error}` : ''}`;
  if (!snapshot.content) return 'The snapshot controller has made no VolumeSnapshotContent for it';
  if (!content && inventory.snapshotContents) return `There is no VolumeSnapshotContent ${snapshot.content}`;
  return `${content?.driver ?? 'Its driver'} has not finished it`;
}

function reportUnready(
  inventory: Inventory,
  context: Context,
  snapshot: SnapshotSummary,
): UnconfirmedFinding | undefined {
  const { now, stuckAfter, fixes } = context;
  const content = inventory.snapshotContents?.get(snapshot.content ?? '');
  const inEc2 = content && ebsSnapshotOf(inventory, content);
  const isUploading = inEc2 ? inEc2.state === 'pending' : snapshot.cut && !snapshot.error;
  if (now - snapshot.createdAt < Math.max(stuckAfter, isUploading ? LONGEST_UPLOAD : 0)) return undefined;
  const outcome = snapshot.claim ? `the claim ${snapshot.claim} cannot` : 'nothing can';
  return {
    ...aboutSnapshot(inventory, snapshot, content),
    severity: 'warning',
    message: `It is not ready to use, so ${outcome} be restored from it. ${whyNotReady(inventory, snapshot, content)}`,
    since: snapshot.createdAt,
    fix: fixes.describe('volumesnapshot', snapshot),
  };
}

const hasEc2 = (inventory: Inventory): inventory is WithEc2 =>
  Boolean(inventory.ebs && inventory.ebsSnapshots && inventory.snapshotContents && inventory.pvs);

/** Those that have a content are reported through their VolumeSnapshot. */
function failedInEc2(inventory: WithEc2, context: Context): UnconfirmedFinding[] {
  const hasFailed = ({ state, createdAt = context.now }: EbsSnapshot): boolean =>
    state === 'error' ||
    (state === 'pending' && context.now - createdAt >= Math.max(context.stuckAfter, LONGEST_UPLOAD));
  if (!inventory.ebsSnapshots.byId.values().some(hasFailed)) return [];
  return unnamed(inventory, context)
    .filter(hasFailed)
    .map((snapshot) => ({
      ...aboutEbsSnapshot(snapshot),
      severity: 'warning',
      message: `Nothing can be restored from it. EC2 has it in the state ${snapshot.state}${snapshot.error ? `: ${snapshot.error}` : ''}`,
      since: snapshot.createdAt,
      fix: describeInEc2(inventory, snapshot),
    }));
}

export const unreadySnapshot = defineCheck(
  'unready-snapshot',
  { needs: ['snapshots'], uses: ['snapshotContents', 'ebsSnapshots'] },
  (inventory, context) => {
    const gap = inventory.ebs && (inventory.unread.ebsSnapshots ?? inventory.unread.snapshotContents);
    if (gap) context.skip(`in part, for EBS snapshots without a VolumeSnapshot: ${gap}`);
    const unready = [...inventory.snapshots.values().filter(({ ready }) => !ready)];
    return [
      ...unready.flatMap((snapshot) => reportUnready(inventory, context, snapshot) ?? []),
      ...(hasEc2(inventory) ? failedInEc2(inventory, context) : []),
    ];
  },
);
